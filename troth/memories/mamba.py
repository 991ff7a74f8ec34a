"""Mamba's selective state space: h ← exp(Δ A) h + Δ B x, and y = h C + D x."""

import torch
from torch import Tensor, nn

from troth.memories.base import Recurrent, State, outer, times


class Mamba(Recurrent):
    """Each of `width` channels has `modes` numbers. A query gives the C and x of a read, and writes nothing."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.modes = size // width
        self.delta, self.x = step_size(width, width), nn.Linear(width, width)
        self.B, self.C = nn.Linear(width, self.modes), nn.Linear(width, self.modes)
        self.log_rate = nn.Parameter(torch.logspace(-1, 1, self.modes).log().repeat(width, 1))
        self.D = nn.Parameter(torch.zeros(width))

    def blank(self) -> State:
        return {"h": torch.zeros(self.width, self.modes)}

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        rates = -self.log_rate.exp().expand(1, x.shape[1], -1, -1)
        return {"delta": self.delta(x), "A": rates, "B": self.B(x), "x": self.x(x)}

    @staticmethod
    def step(state: State, delta: Tensor, A: Tensor, B: Tensor, x: Tensor) -> State:
        return {"h": torch.exp(delta[..., None] * A) * state["h"] + outer(delta * x, B)}

    def read(self, state: State, query: Tensor) -> Tensor:
        read: Tensor = times(state["h"], self.C(query)) + self.D * self.x(query)
        return read


def step_size(width: int, count: int) -> nn.Sequential:
    """Δ = softplus(linear(x)), which starts out spread from 0.02 to 0.3."""
    linear = nn.Linear(width, count)
    linear.bias.data = torch.logspace(-1.7, -0.5, count).expm1().log()
    return nn.Sequential(linear, nn.Softplus())
