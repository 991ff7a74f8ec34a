"""A bank of decaying traces: s ← a s + b x, with a = exp(-Δt / τ)."""

import math

import torch
from torch import Tensor, nn

from troth.memories.base import Recurrent, State, VectorRead


class DecayBank(Recurrent):
    """The time constants are fixed, in seconds, and evenly spaced in their logarithm."""

    def __init__(self, width: int, size: int, shortest: float = 2, longest: float = 512) -> None:
        super().__init__(width, size)
        self.tau = torch.logspace(math.log10(shortest), math.log10(longest), size)
        self.feature, self.reader = nn.Linear(width, size), VectorRead(width, size)

    def blank(self) -> State:
        return {"s": torch.zeros(self.size)}

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        a = torch.exp(-dt[..., None] / self.tau)
        # 1 - a makes a trace the same at any sampling rate, and √τ gives slow and fast traces the same spread.
        return {"a": a, "bx": (1 - a) * self.tau.sqrt() * self.feature(x)}

    @staticmethod
    def step(state: State, a: Tensor, bx: Tensor) -> State:
        return {"s": a * state["s"] + bx}

    def read(self, state: State, query: Tensor) -> Tensor:
        return self.reader.forward(state["s"], query)
