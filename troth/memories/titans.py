"""Titans, with a linear memory M: S ← η S - θ ∇‖M k - v‖², and M ← (1 - alpha) M + S."""

from torch import Tensor

from troth.memories.associative import Associative
from troth.memories.base import State, share
from troth.memories.ttt import gradient


class Titans(Associative):
    """S is the momentum of surprise, and alpha is what is forgotten. The gradient is taken before M decays."""

    matrices = ("M", "S")

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.eta, self.theta, self.alpha = (share(width, 1, start, start) for start in (0.2, 0.2, 0.02))

    def inputs(self, x: Tensor, dt: Tensor) -> dict[str, Tensor]:
        # At θ = ½, one step with no momentum stores v exactly.
        return super().inputs(x, dt) | {"eta": self.eta(x), "theta": self.theta(x) / 2, "alpha": self.alpha(x)}

    @staticmethod
    def step(state: State, k: Tensor, v: Tensor, eta: Tensor, theta: Tensor, alpha: Tensor) -> State:
        surprise = eta[..., None] * state["S"] - theta[..., None] * gradient(state["M"], k, v)
        return {"M": (1 - alpha[..., None]) * state["M"] + surprise, "S": surprise}
