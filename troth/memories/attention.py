"""Local attention: softmax(q Kᵀ / √d) V over the last W events."""

import torch
from torch import Tensor, nn

from troth.memories.base import Memory, State

_KEY, _VALUE = 5, 3


class LocalAttention(Memory):
    """Its window is as long as `size` allows, at 8 numbers for each event. `filled` counts the slots in use."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.window = (size - 1) // (_KEY + _VALUE)
        self.query, self.key, self.value = nn.Linear(width, _KEY), nn.Linear(width, _KEY), nn.Linear(width, _VALUE)
        self.per_age = nn.Parameter(torch.ones(_KEY) / 2)
        # At first a query attends to events like itself, and to recent ones.
        self.query.weight.data, self.query.bias.data = self.key.weight.data.clone(), -torch.ones(_KEY)
        self.out = nn.Linear(_VALUE, width)

    def blank(self) -> State:
        slots = self.window
        return {"keys": torch.zeros(slots, _KEY), "values": torch.zeros(slots, _VALUE), "filled": torch.zeros(())}

    def write(self, state: State, x: Tensor, dt: Tensor, present: Tensor) -> State:
        """Slot 0 has the latest event."""
        latest, count = x[:, -self.window :].flip(1), present.sum(1, keepdim=True)
        slots = torch.arange(self.window)
        source = torch.where(slots < count, slots, latest.shape[1] + slots - count)[..., None]
        new = {"keys": self.key(latest), "values": self.value(latest)}
        shifted = {name: torch.cat([tensor, state[name]], 1).take_along_dim(source, 1) for name, tensor in new.items()}
        return shifted | {"filled": (state["filled"] + count[:, 0]).clamp(max=self.window)}

    def read(self, state: State, query: Tensor) -> Tensor:
        """A key moves with its event's age, which is how the order of events shows."""
        age = torch.arange(self.window)
        keys, in_use = state["keys"] + age[:, None].log1p() * self.per_age, age < state["filled"][:, None]
        read: Tensor = self.out(attend(self.query(query), keys, state["values"], in_use))
        return read


def attend(q: Tensor, keys: Tensor, values: Tensor, in_use: Tensor) -> Tensor:
    """q (B, d), keys (B, W, d), values (B, W, v), in_use (B, W). An empty window gives zero."""
    scores = (keys @ q[..., None])[..., 0] / q.shape[-1] ** 0.5
    weights = scores.masked_fill(~in_use, torch.finfo(scores.dtype).min).softmax(-1) * in_use
    attended: Tensor = (weights[:, None] @ values)[:, 0]
    return attended
