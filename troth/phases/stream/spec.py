"""The keys of a probe phase that plays its rows as streams."""

from itertools import combinations
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from troth.records.fields import Count, Distinct, Name, Record, Text

Silencing = Literal["zero", "mean", "resample"]
Method = Literal["zero", "mean", "resample", "swap", "reset", "replace"]

SILENCED = "silenced"


class Stream(Record):
    """The subject gets each row's events first, and its query only in a later process. `true` stands for {}."""

    every: Count | None = None
    """Take the carried state back after this many events, and give it to a new process."""

    @model_validator(mode="before")
    @classmethod
    def _from_true(cls, value: Any) -> Any:
        if value is False:
            raise ValueError("a probe without streams needs no `stream`. Remove it")
        return {} if value is True else value


class Lesion(NamedTuple):
    method: Method
    channels: tuple[str, ...]


class Lesions(Record):
    """What the referee does to the carried state. Each lesion gives the phase a column of scores."""

    channels: Annotated[Distinct[Name], Field(min_length=1, max_length=12)]
    """A channel is the carried tensor of that name, or those whose names begin with it and a dot."""
    by: Distinct[Method] = ("zero", "mean", "resample")
    within: Distinct[Text] = ()
    """For `mean` and `resample`: the fields in which the other streams must be like the row's own."""
    matched: Text | None = None
    """For `swap`: the field whose equal values mark the streams that trade states."""
    control: Name | None = None
    """For `replace`: the condition that carries the same streams in a state of the same size."""
    restore: Silencing | None = None
    """Silence all channels in this way, and restore each one and each pair."""

    @model_validator(mode="after")
    def _has_what_each_method_needs(self) -> Self:
        for method, key, example in (("swap", "matched", "FIELD"), ("replace", "control", "CONDITION")):
            if (method in self.by) != (getattr(self, key) is not None):
                raise ValueError(f"`by: [{method}]` and `{key}: {example}` go together. Give both, or neither")
        if self.restore and len(self.channels) < 2:
            raise ValueError("`restore` needs two channels or more")
        if not (self.by or self.restore):
            raise ValueError("no lesion is made. Give `by: [zero]`, or `restore: mean`")
        if len(dict(self._named())) < len(self._named()):
            raise ValueError("two pairs of these channels would give their columns one name. Rename a channel")
        return self

    @property
    def columns(self) -> dict[str, Lesion]:
        return dict(self._named())

    def _named(self) -> list[tuple[str, Lesion]]:
        named = [(f"{method}_{name}", Lesion(method, (name,))) for method in self.by for name in self.channels]
        for size in range(min(3, len(self.channels))):
            for kept in combinations(self.channels, size):
                others = tuple(name for name in self.channels if name not in kept)
                if self.restore:
                    named.append(("_".join(["only", *kept]) if kept else SILENCED, Lesion(self.restore, others)))
        return named
