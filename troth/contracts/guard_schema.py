"""The `guards:` section of a contract. The checks themselves are in auditors/guards."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from troth.contracts.fields import ByteCount, Count, Distinct, EmptyIsMapping, Name, Record, Text


class Guard(Record):
    conditions: Annotated[Distinct[Name], Field(min_length=1)] | None = None
    """The conditions that the guard watches. Without it, all."""


class BannedContent(Guard):
    sources: Distinct[Text] = Field(alias="from", min_length=1)
    """DATA.FIELD: the columns whose text must not reach the model."""


class FixedWidth(Guard):
    shape: tuple[Count, ...] = Field(min_length=2, max_length=2)
    """The width and hidden size of every latent bank."""


class StateBudget(Guard):
    parameters: Count | None = None
    bytes: ByteCount | None = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.parameters is None and self.bytes is None:
            raise ValueError("give a limit: `parameters: 64000`, `bytes: 256 kB`, or both")
        return self


class Guards(Record):
    frozen_model: Annotated[Guard | None, EmptyIsMapping] = None
    banned_content: Annotated[BannedContent | None, EmptyIsMapping] = None
    fixed_width: Annotated[FixedWidth | None, EmptyIsMapping] = None
    no_raw_traces: Annotated[Guard | None, EmptyIsMapping] = None
    state_budget: Annotated[StateBudget | None, EmptyIsMapping] = None

    def enabled(self) -> dict[str, Guard]:
        return {name: guard for name, guard in self if guard is not None}
