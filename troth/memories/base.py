"""The interface of a memory. In shapes, B is streams, T is events, and `width` is the size of an event's features."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

State = dict[str, Tensor]
"""What a memory carries: named tensors, each with one row for each stream."""


class Memory(nn.Module, ABC):
    """It carries at most `size` numbers for each stream."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.width, self.size = width, size

    @abstractmethod
    def blank(self) -> State:
        """The state of one stream before any event, with no dimension for streams."""

    @abstractmethod
    def write(self, state: State, x: Tensor, dt: Tensor, present: Tensor) -> State:
        """The state after the events x (B, T, width), each dt (B, T) seconds after the last.

        Events whose `present` (B, T) is false must change nothing. They all come before those that are present.
        """

    @abstractmethod
    def read(self, state: State, query: Tensor) -> Tensor:
        """What the state says (B, width) to a query (B, width)."""

    def start(self, streams: int) -> State:
        return {name: value.expand(streams, *value.shape) for name, value in self.blank().items()}


class Recurrent(Memory):
    """A memory that takes one event at a time."""

    step: Callable[..., State]
    """The recurrence: from the state and one event's `inputs`, by name, to the next state."""

    @abstractmethod
    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        """All that the recurrence needs of the events, each (B, T, ...)."""

    def write(self, state: State, x: Tensor, dt: Tensor, present: Tensor) -> State:
        return self.scan(state, self.inputs(x, dt), present)

    def scan(self, state: State, inputs: dict[str, Tensor], present: Tensor | None = None) -> State:
        """Run the recurrence on any inputs, such as those of `inputs` with a gate replaced."""
        events = zip(*(value.unbind(1) for value in inputs.values()), strict=True)
        padded = 0 if present is None else int((~present).any(0).sum())
        for time, event in enumerate(events):
            stepped = self.step(state, **dict(zip(inputs, event, strict=True)))
            state = choose(present[:, time], stepped, state) if present is not None and time < padded else stepped
        return state


def choose(which: Tensor, chosen: State, other: State) -> State:
    """For each stream, its rows of `chosen` where `which` (B) holds, and else those of `other`."""
    return {
        name: torch.where(which.view(-1, *[1] * (tensor.ndim - 1)), tensor, other[name])
        for name, tensor in chosen.items()
    }


def outer(column: Tensor, row: Tensor) -> Tensor:
    return column.unsqueeze(-1) * row.unsqueeze(-2)


def times(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector.unsqueeze(-2)).sum(-1)


def share(width: int, count: int, least: float, most: float) -> nn.Sequential:
    """Gates between 0 and 1, which start out spread from `least` to `most`."""
    linear = nn.Linear(width, count)
    first, last = torch.tensor([least, most]).logit()
    linear.bias.data = torch.linspace(first, last, count)
    return nn.Sequential(linear, nn.Sigmoid())


class VectorRead(nn.Module):
    """Reads a state that is one vector: the query chooses which of its numbers count."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.select, self.out = nn.Linear(width, size), nn.Linear(size, width)

    def forward(self, vector: Tensor, query: Tensor) -> Tensor:
        read: Tensor = self.out(vector * self.select(query))
        return read
