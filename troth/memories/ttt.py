"""TTT-Linear: the state is a linear model, and each event is a step of its training. W ← W - η ∇‖W k - v‖²."""

from torch import Tensor

from troth.memories.associative import Associative
from troth.memories.base import State, outer, share, times


def gradient(W: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Of ‖W k - v‖², with respect to W."""
    return outer(2 * (times(W, k) - v), k)


class TTTLinear(Associative):
    """With η below ½ this is the delta rule. Here η can reach 1, where a step overshoots and mirrors the error."""

    matrices = ("W",)

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.eta = share(width, 1, 0.1, 0.1)

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        return super().inputs(x, dt) | {"eta": self.eta(x)}

    @staticmethod
    def step(state: State, k: Tensor, v: Tensor, eta: Tensor) -> State:
        return {"W": state["W"] - eta[..., None] * gradient(state["W"], k, v)}
