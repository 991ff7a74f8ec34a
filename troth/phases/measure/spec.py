"""The keys of a measure phase."""

from troth.phases.command.spec import CodeSettings
from troth.records.fields import Distinct, Name


class MeasureSettings(CodeSettings):
    measure: Distinct[Name]
    """The names of the numbers that the subject's `measure` declares."""
