"""How the referee's model answers: with an adapter, and by choosing in place of generating."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from troth.records.fields import Count, Distinct, Name, Number, Record, Text

CONFIDENCE = "confidence"
MOST_CHOICES = 1_000


class Adapter(Record):
    """The shape of a LoRA adapter, which the subject learns and the referee applies."""

    rank: Annotated[Count, Field(le=4096)]
    """The rank of each pair of matrices."""
    alpha: Annotated[Number, Field(gt=0)]
    """Their product is scaled by alpha / rank."""
    modules: Distinct[Text] = Field(min_length=1)
    """The linear layers that get a pair, by the end of their names, such as q_proj."""
    layers: Annotated[Distinct[Annotated[int, Field(ge=0, strict=True)]], Field(min_length=1)] | None = None
    """The blocks that get them, counted from 0. Without it, all."""
    conditions: Annotated[Distinct[Name], Field(min_length=1)] | None = None
    """The conditions whose state is the adapter. Without it, all."""


class Choices(Record):
    """The texts that the model chooses between, by their log-likelihood. A bare list stands for `among`."""

    among: Annotated[Distinct[Text], Field(min_length=2, max_length=MOST_CHOICES)] | None = None
    """The choices of every item."""
    fields: Annotated[Distinct[Text], Field(min_length=1)] | None = None
    """The field that lists each row's own choices, or several fields with a choice in each."""
    normalise: Literal["none", "tokens", "characters"] = "none"
    """Divide each log-likelihood by the choice's length."""
    before: str = ""
    """Text that is scored before each choice, such as a space."""
    after: str = ""
    """Text that is scored after each choice, such as a full stop."""

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError("list the choices, as in [yes, no], or name their field, as in {fields: options}")
        return {"among": value} if isinstance(value, list) else value

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.among) == bool(self.fields):
            raise ValueError("give either `among: [yes, no]` or `fields: options`")
        return self
