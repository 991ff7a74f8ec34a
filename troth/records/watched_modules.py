"""A torch module that changes while it is tested: what a contract allows it, and what is recorded of it."""

from typing import Any

from pydantic import Field

from troth.records.evidence import Observation
from troth.records.fields import Count, Distinct, Record, Settings, Text

REPEATED_EPISODES = 8


class Allowance(Settings):
    """The tensors that may change. Where both lists are given, a tensor must match both."""

    tensors: Distinct[Text] = ()
    """Names, or patterns such as `encoder.*`."""
    layers: Distinct[Text] = ()
    """Kinds of layer: a class of torch.nn, such as `BatchNorm2d`, or any other by its full path. Patterns too."""
    reset_every: Count | None = None
    """After so many items, nothing of a change may remain. `probe` is then called for that many at a time."""

    def refuse_conflicts(self) -> None:
        if not self.tensors and not self.layers:
            raise ValueError('say what may change: `tensors: ["head.*"]`, `layers: [LayerNorm]`, or both')


class TensorChange(Record):
    tensor: str
    layer: str
    """The kind of layer that holds it."""
    how: str


Movements = dict[str, float | None]
"""How far each changed tensor stood from the learned state, at the last forward pass of an episode."""


class ModuleObservation(Observation):
    """What hooks saw of the watched modules. Tensors go by their names."""

    method = "module/1"
    tensors: int = 0
    digests: int = 0
    """Those taken during forward passes."""
    changed: tuple[TensorChange, ...] = ()
    unreadable: tuple[str, ...] = ()
    not_in_state: tuple[str, ...] = ()
    unlike_state: tuple[str, ...] = ()
    """When the watch began."""
    unwatched: tuple[str, ...] = ()
    """The kinds of layer that ran with weights, and were in no watched module."""
    resets: int = 0
    not_reset: tuple[str, ...] = ()
    moved: dict[str, Movements] = Field(default_factory=dict)
    """For the episodes that the referee repeats, by number."""
    moved_again: dict[str, Movements] = Field(default_factory=dict)
    """The same, in the new worker."""


class Repeat(Record):
    """An item that a new worker answered again, after other items than the first did."""

    row: int = Field(ge=0)
    answer: Any


class Repeats(Observation):
    method = "repeats/1"
    answers: tuple[Repeat, ...]


def repeated(episodes: int) -> range:
    """The last episodes, backwards. The first of all is left out, as its setting up may draw random numbers."""
    return range(episodes - 1, max(0, episodes - 1 - REPEATED_EPISODES), -1)
