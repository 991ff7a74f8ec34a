"""The keys of a learn phase."""

from typing import Annotated

from pydantic import Field

from troth.phases.command.spec import CodeSettings
from troth.records.fields import Distinct, Name, Text


class LearnSettings(CodeSettings):
    learn: Name
    """The data set that the subject's `learn` receives, or a data folder."""
    once: bool = False
    """Learn one state, and hand it to every condition and seed."""
    show: Annotated[Distinct[Text], Field(min_length=1)] | None = None
    """The fields of the rows that `learn` receives. Without it, all."""

    def refuse_conflicts(self) -> None:
        super().refuse_conflicts()
        if self.conditions and self.once:
            raise ValueError("this phase runs once for the whole study. Remove `conditions`")
