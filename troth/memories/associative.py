"""What the memories that map keys to values have in common."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from troth.memories.base import Recurrent, State, times


class Associative(Recurrent):
    """The state is one square matrix or more. The first takes a unit key to its value."""

    matrices: ClassVar[tuple[str, ...]]

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.side = math.isqrt(size // len(self.matrices))
        self.query, self.key, self.value = (nn.Linear(width, self.side) for _ in range(3))
        self.query.weight.data = self.key.weight.data.clone()  # at first, a query finds the events like itself
        self.out = nn.Linear(self.side, width)

    def blank(self) -> State:
        return {name: torch.zeros(self.side, self.side) for name in self.matrices}

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        return {"k": nn.functional.normalize(self.key(x), dim=-1), "v": self.value(x)}

    def read(self, state: State, query: Tensor) -> Tensor:
        read: Tensor = self.out(times(state[self.matrices[0]], self.query(query)))
        return read
