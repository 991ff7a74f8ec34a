"""The keys of a probe phase that plays its rows as streams."""

from itertools import combinations
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from troth.phases.probe.spec import ProbeSettings
from troth.records.evidence import Observation
from troth.records.fields import Count, Distinct, Name, Settings, Text, also

Silencing = Literal["zero", "mean", "resample"]
LesionMethod = Literal["zero", "mean", "resample", "swap", "reset", "replace"]

BORROWING: tuple[LesionMethod, ...] = ("resample", "swap")
"""The lesions that take a channel from another stream."""
SILENCED = "silenced"


class Stream(Settings):
    """The subject gets each row's events first, and its query only in a later process. `true` stands for {}."""

    every: Count | None = None
    """Take the carried state back after this many events, and give it to a new process."""


def _stream(value: Any) -> Any:
    if value is False:
        raise ValueError("a probe without streams needs no `stream`. Remove it")
    return {} if value is True else value


class Lesion(NamedTuple):
    method: LesionMethod
    channels: tuple[str, ...]


class Lesions(Settings):
    """What the referee does to the carried state. Each lesion gives the phase a column of scores."""

    channels: Annotated[Distinct[Name], Field(min_length=1, max_length=12)]
    """A channel is the carried tensor of that name, or those whose names begin with it and a dot."""
    by: Distinct[LesionMethod] = ("zero", "mean", "resample")
    within: Distinct[Text] = ()
    """For `mean` and `resample`: the fields in which the other streams must be like the row's own."""
    matched: Text | None = None
    """For `swap`: the field whose equal values mark the streams that trade states."""
    control: Name | None = None
    """For `replace`: the condition that carries the same streams in a state of the same size."""
    restore: Silencing | None = None
    """Silence all channels in this way, and restore each one and each pair."""

    def refuse_conflicts(self) -> None:
        for method, key, example in (("swap", "matched", "FIELD"), ("replace", "control", "CONDITION")):
            if (method in self.by) != (getattr(self, key) is not None):
                raise ValueError(f"`by: [{method}]` and `{key}: {example}` go together. Give both, or neither")
        if self.restore and len(self.channels) < 2:
            raise ValueError("`restore` needs two channels or more")
        if not (self.by or self.restore):
            raise ValueError("no lesion is made. Give `by: [zero]`, or `restore: mean`")
        if len(dict(self._named())) < len(self._named()):
            raise ValueError("two pairs of these channels would give their columns one name. Rename a channel")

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


class StreamSettings(ProbeSettings):
    stream: Annotated[Stream, also(_stream, {"const": True})]
    """Play each row's events first, and ask its query in a later process."""
    lesions: Lesions | None = None
    """What the referee does to the carried state, to see which part the answers need."""

    def refuse_conflicts(self) -> None:
        super().refuse_conflicts()
        if self.command:
            raise ValueError("a stream is carried by subject.py. Remove `command` or `stream`")

    @property
    def lesion_columns(self) -> list[str]:
        return list(self.lesions.columns) if self.lesions else []


class Lesioned(Observation):
    method = "lesions/1"
    answers: dict[str, list[Any]]
    """Under each lesion."""
