"""The keys of a probe phase."""

from typing import Annotated, Any, Literal

from pydantic import Field

from troth.phases.command.spec import CodeSettings
from troth.records.fields import Distinct, Name, Settings, Text, also

ABSTAINED = "abstained"
CONFIDENCE = "confidence"
MOST_CHOICES = 1_000


class Choices(Settings):
    """The texts that the model chooses between, by their log-likelihood. A bare list stands for `among`."""

    among: Annotated[Distinct[Text], Field(min_length=2, max_length=MOST_CHOICES)] | None = None
    """The choices of every item."""
    fields: Annotated[Distinct[Text], Field(min_length=1)] | None = None
    """The field that lists each row's own choices, or several fields with a choice in each."""
    normalise: Literal["none", "tokens", "characters"] = "none"
    """Divide each log-likelihood by the choice's length."""
    before: str | None = None
    """Text that is scored before each choice. Without it, a space wherever a writer would put one."""
    after: str = ""
    """Text that is scored after each choice, such as a full stop."""

    def refuse_conflicts(self) -> None:
        if bool(self.among) == bool(self.fields):
            raise ValueError("give either `among: [yes, no]` or `fields: options`")


def _choices(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("list the choices, as in [yes, no], or name their field, as in {fields: options}")
    return {"among": value} if isinstance(value, list) else value


class ProbeSettings(CodeSettings):
    probe: Name
    """The data set whose inputs the subject answers."""
    numbers: Distinct[Name] = ()
    """The names of the numbers that each probed answer carries, such as a confidence."""
    choices: Annotated[Choices, also(_choices, {"type": "array", "minItems": 2})] | None = None
    """Answer with the likeliest of these texts, in place of generating, and measure a confidence."""
    answer: Text | None = None
    """The field of the command's output that holds the answers."""

    def refuse_conflicts(self) -> None:
        super().refuse_conflicts()
        if self.answer and not self.command:
            raise ValueError("`answer` goes with a `command`")
