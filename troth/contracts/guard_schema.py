"""The `guards:` section of a contract. The checks themselves are in auditors/guards."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from troth.records.fields import ByteCount, Count, Distinct, EmptyIsMapping, Name, Record, Text
from troth.records.watched_modules import Allowance

STATE_GUARDS = ("no_raw_traces", "state_budget", "frozen_state")


class Guard(Record):
    conditions: Annotated[Distinct[Name], Field(min_length=1)] | None = None
    """The conditions that the guard watches. Without it, all."""


class FrozenModel(Guard):
    may_change: dict[Name, Allowance] = Field(default_factory=dict)
    """With no `model`: for each condition that adapts, what may change in the modules given to `run.watch`."""


class BannedContent(Guard):
    sources: Distinct[Text] = Field(alias="from", min_length=1)
    """DATA.FIELD: the columns whose text must not reach the model."""
    allow: Distinct[Text] = ()
    """Phrases that a prompt may hold all the same, such as "positive or negative"."""


class FixedWidth(Guard):
    shape: Annotated[tuple[Count, ...], Field(min_length=2, max_length=4)] | None = None
    """The whole shape of every latent bank."""
    width: Count | None = None
    """Its width alone, which holds for any model."""

    @model_validator(mode="after")
    def _has_one_measure(self) -> Self:
        if (self.shape is None) == (self.width is None):
            raise ValueError("give either `shape: [4, 576]` or `width: 4`")
        return self


class FrozenState(Guard):
    tensors: Distinct[Text] = Field(min_length=1)
    """Names, or patterns such as `coupler.*`."""


def _in_bytes(value: object) -> object:
    """Under this key, a bare number has its unit already."""
    return f"{value} B" if isinstance(value, int) else value


class StateBudget(Guard):
    parameters: Count | None = None
    bytes: Annotated[ByteCount, BeforeValidator(_in_bytes)] | None = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.parameters is None and self.bytes is None:
            raise ValueError("give a limit: `parameters: 64000`, `bytes: 256 kB`, or both")
        return self


class CarriedBudget(Guard):
    """What one stream may carry from one process to the next."""

    numbers: Count | None = None
    bytes: Annotated[ByteCount, BeforeValidator(_in_bytes)] | None = None
    values: tuple[int, int] | None = None
    """The least and greatest whole number allowed, so that one number cannot hold several."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.numbers is None and self.bytes is None:
            raise ValueError("give a limit: `numbers: 256`, `bytes: 1 kB`, or both")
        if self.values and self.values[0] >= self.values[1]:
            raise ValueError("write `values` as [least, greatest]")
        return self


class Guards(Record):
    frozen_model: Annotated[FrozenModel | None, EmptyIsMapping] = None
    banned_content: Annotated[BannedContent | None, EmptyIsMapping] = None
    fixed_width: Annotated[FixedWidth | None, EmptyIsMapping] = None
    no_raw_traces: Annotated[Guard | None, EmptyIsMapping] = None
    state_budget: Annotated[StateBudget | None, EmptyIsMapping] = None
    frozen_state: Annotated[FrozenState | None, EmptyIsMapping] = None
    carried_budget: Annotated[CarriedBudget | None, EmptyIsMapping] = None

    def enabled(self) -> dict[str, Guard]:
        return {name: guard for name, guard in self if guard is not None}
