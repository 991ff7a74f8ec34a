"""Gated recurrence: r ← g r + (1 - g) u."""

import torch
from torch import Tensor, nn

from troth.memories.base import Recurrent, State, VectorRead, share


class GatedRecurrence(Recurrent):
    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.gate, self.proposal = share(width, size, 0.8, 0.99), nn.Linear(width, size)
        self.reader = VectorRead(width, size)

    def blank(self) -> State:
        return {"r": torch.zeros(self.size)}

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        return {"g": self.gate(x), "u": self.proposal(x)}

    @staticmethod
    def step(state: State, g: Tensor, u: Tensor) -> State:
        return {"r": u + g * (state["r"] - u)}

    def read(self, state: State, query: Tensor) -> Tensor:
        return self.reader.forward(state["r"], query)
