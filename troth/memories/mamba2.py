"""Mamba-2: H ← exp(Δ A) H + Δ x Bᵀ, where Δ and A are one number for each head."""

import torch
from torch import Tensor, nn

from troth.memories.base import Recurrent, State, outer, times
from troth.memories.mamba import step_size


class Mamba2(Recurrent):
    def __init__(self, width: int, size: int, heads: int = 4) -> None:
        super().__init__(width, size)
        if width % heads:
            raise ValueError(f"a width of {width} cannot be shared among {heads} heads.")
        self.heads, self.modes = heads, size // width
        self.delta, self.x = step_size(width, heads), nn.Linear(width, width)
        self.B, self.C = nn.Linear(width, self.modes), nn.Linear(width, self.modes)
        self.log_rate = nn.Parameter(torch.logspace(-0.5, 0.5, heads).log())

    def blank(self) -> State:
        return {"H": torch.zeros(self.heads, self.width // self.heads, self.modes)}

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        rates = -self.log_rate.exp().expand(1, x.shape[1], -1)
        return {"delta": self.delta(x), "A": rates, "B": self.B(x), "x": self.x(x).unflatten(-1, (self.heads, -1))}

    @staticmethod
    def step(state: State, delta: Tensor, A: Tensor, B: Tensor, x: Tensor) -> State:
        return {"H": torch.exp(delta * A)[..., None, None] * state["H"] + outer(delta[..., None] * x, B[:, None])}

    def read(self, state: State, query: Tensor) -> Tensor:
        return times(state["H"], self.C(query)[:, None]).flatten(1)
