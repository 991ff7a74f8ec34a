"""Three recurrences of troth.memories, with everything fixed but one gate.

In shapes, B is streams, T is events and Q is queries. Keys and values are one-hot, and a state's first matrix is
values x keys.
"""

from abc import ABC, abstractmethod
from functools import cache

import torch
from tasks import KEYS, KINDS, VALUES
from torch import nn

from troth import memories

FEATURES = len(KINDS) + KEYS + VALUES


@cache
def _features_of(kind, key=None, value=None):
    parts = ((kind, KINDS), (key, range(KEYS)), (value, range(VALUES)))
    return [float(own == other) for own, others in parts for other in others]


def features(streams):
    """B x T x FEATURES, for streams of one length: each event's kind, key and value."""
    return torch.tensor([[_features_of(*event) for event in events] for events in streams])


def keys_and_values(x):
    """Both are zero for an event with no item."""
    return x[..., len(KINDS) :].split([KEYS, VALUES], -1)


class Rule(ABC):
    memory: memories.Recurrent
    matrix: str
    start: torch.Tensor
    """The gate's bias before training, which is the one that troth.memories gives it."""

    @abstractmethod
    def inputs(self, k, v, action):
        """What the recurrence takes, where `action` is the gate before it is squashed."""

    @staticmethod
    def squash(action):
        return action.sigmoid()

    def write(self, state, x, action):
        return self.memory.scan(state, self.inputs(*keys_and_values(x), action))

    def read(self, state, keys):
        """B x Q x answers: a score for each, given one-hot keys, B x Q x KEYS."""
        return self.scores(keys @ state[self.matrix].mT)

    @staticmethod
    def scores(read):
        return nn.functional.normalize(read, dim=-1)


class Mamba(Rule):
    """Each value has a channel with its own Δ, and each key has a mode. A is -1."""

    memory, matrix = memories.Mamba(VALUES, VALUES * KEYS), "h"
    start, squash = memory.delta[0].bias.detach(), staticmethod(nn.functional.softplus)

    def inputs(self, k, v, action):
        return {"delta": self.squash(action), "A": -torch.ones(1, k.shape[1], 1, 1), "B": k, "x": v}


class DeltaNet(Rule):
    memory, matrix = memories.DeltaNet(FEATURES, VALUES * KEYS), "S"
    start = memory.beta[0].bias.detach()

    def inputs(self, k, v, action):
        return {"k": k, "v": v, "beta": self.squash(action)}


class Titans(Rule):
    """With its momentum, a write adds up to the whole value: 2 θ / (1 - η) = 1."""

    memory, matrix = memories.Titans(FEATURES, 2 * VALUES * KEYS), "M"
    start = memory.alpha[0].bias.detach()

    def inputs(self, k, v, action):
        eta, theta = (torch.full((1, k.shape[1], 1), fixed) for fixed in (0.2, 0.4))
        return {"k": k, "v": v, "eta": eta, "theta": theta, "alpha": self.squash(action)}

    @staticmethod
    def scores(read):
        """A value that has faded below one half loses to the answer NOTHING."""
        return nn.functional.pad(read, (0, 1), value=0.5)


RULES = {"mamba": Mamba(), "deltanet": DeltaNet(), "titans": Titans()}
