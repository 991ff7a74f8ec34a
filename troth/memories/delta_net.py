"""The delta rule, S ← S (I - β k kᵀ) + β v kᵀ, and its gated form, in which S first decays by alpha."""

from torch import Tensor

from troth.memories.associative import Associative
from troth.memories.base import State, outer, share, times


def delta_rule(S: Tensor, k: Tensor, v: Tensor, beta: Tensor) -> Tensor:
    return S + outer(beta * (v - times(S, k)), k)


class DeltaNet(Associative):
    matrices = ("S",)

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.beta = share(width, 1, 0.2, 0.2)

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        return super().inputs(x, dt) | {"beta": self.beta(x)}

    @staticmethod
    def step(state: State, k: Tensor, v: Tensor, beta: Tensor) -> State:
        return {"S": delta_rule(state["S"], k, v, beta)}


class GatedDeltaNet(Associative):
    matrices = ("S",)

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.alpha, self.beta = share(width, 1, 0.98, 0.98), share(width, 1, 0.2, 0.2)

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        return super().inputs(x, dt) | {"alpha": self.alpha(x), "beta": self.beta(x)}

    @staticmethod
    def step(state: State, k: Tensor, v: Tensor, alpha: Tensor, beta: Tensor) -> State:
        return {"S": delta_rule(alpha[..., None] * state["S"], k, v, beta)}
