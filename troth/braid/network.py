"""A learner for the benchmark: one memory or several, as named channels, with an exchanger that reads them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from troth.braid.scenes import GLOBAL, KEYS, SELECTIVE, Event
from troth.memories import Memory, State
from troth.memories.base import choose

ASKS = ("order", "mode", "trend", "product")
ANSWERS = (-1, 0, 1)

_WIDTH = 16
_EVENT_FEATURES = 6


class Channel(NamedTuple):
    memory: Callable[[int, int], Memory]
    size: int
    """The most numbers that it carries."""
    cleared_by: tuple[int, ...] = ()
    """The boundaries that are wired to blank it. It sees every boundary as an input all the same."""
    steered_by: str | None = None
    """The channel whose read decides which parts of this one's count."""


class Network(nn.Module):
    """`parameters` is the total to match, which the exchanger's hidden layer is sized to make up."""

    def __init__(self, channels: Mapping[str, Channel], parameters: int) -> None:
        super().__init__()
        self.channels = dict(channels)
        self.memories = nn.ModuleDict(
            {name: channel.memory(_WIDTH, channel.size) for name, channel in channels.items()}
        )
        self.direct = nn.Linear(_EVENT_FEATURES, _WIDTH)
        self.mixed = nn.Sequential(nn.Linear(_WIDTH, 2 * _WIDTH), nn.ReLU(), nn.Linear(2 * _WIDTH, _WIDTH))
        self.asks, self.keys = nn.Embedding(len(ASKS), _WIDTH), nn.Embedding(KEYS + 1, _WIDTH, padding_idx=0)
        self.gates = nn.ModuleDict({name: nn.Embedding(len(ASKS), _WIDTH) for name in channels})
        self.steering = nn.ModuleDict(
            {name: nn.Linear(_WIDTH, _WIDTH) for name, channel in channels.items() if channel.steered_by}
        )
        inputs, spent = _WIDTH * len(channels) + len(ASKS), sum(weights.numel() for weights in self.parameters())
        if (hidden := (parameters - spent - len(ANSWERS)) // (inputs + 1 + len(ANSWERS))) < len(ASKS):
            raise ValueError(f"the memories take {spent:,} of the {parameters:,} parameters, and leave no readout.")
        self.readout = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, len(ANSWERS)))

    def _memory(self, name: str) -> Memory:
        memory = self.memories[name]
        assert isinstance(memory, Memory)
        return memory

    def blank(self) -> State:
        return {
            f"{name}.{part}": tensor for name in self.channels for part, tensor in self._memory(name).blank().items()
        }

    def carry(self, carried: State, events: Tensor) -> State:
        """`events` is from `as_events`."""
        plain = self.direct(_features(events)) + self.keys(events[..., 1].long())
        x, dt, boundary = plain + self.mixed(plain), events[..., 0], events[..., 4]
        after: State = {}
        for name, channel in self.channels.items():
            memory, clears = self._memory(name), torch.isin(boundary, torch.tensor(channel.cleared_by))
            is_erased = clears.sum(1, keepdim=True) > clears.cumsum(1)
            state = choose(clears.any(1), memory.start(len(x)), _part(carried, name))
            written = memory.write(state, x, dt, (dt > 0) & ~is_erased)
            after |= {f"{name}.{part}": tensor for part, tensor in written.items()}
        return after

    def messages(self, carried: State, queries: Tensor) -> Tensor:
        """What each channel gives the readout: streams x channels x width. `queries` is from `as_queries`."""
        query = self.asks(queries[:, 0]) + self.keys(queries[:, 1])
        reads = {name: self._memory(name).read(_part(carried, name), query) for name in self.channels}
        given = {name: read * 2 * self.gates[name](queries[:, 0]).sigmoid() for name, read in reads.items()}
        for name, steering in self.steering.items():
            given[name] = given[name] * 2 * steering(reads[str(self.channels[name].steered_by)]).sigmoid()
        return torch.stack(list(given.values()), 1)

    def logits(self, messages: Tensor, queries: Tensor) -> Tensor:
        asked = nn.functional.one_hot(queries[:, 0], len(ASKS))
        logits: Tensor = self.readout(torch.cat([messages.flatten(1), asked], 1))
        return logits

    def answer(self, carried: State, queries: Tensor) -> tuple[list[int], dict[str, list[float]]]:
        """The answers, and each channel's share in each: gradient x message, for its lead over the next best."""
        with torch.enable_grad():
            messages = self.messages(carried, queries).detach().requires_grad_()
            best = self.logits(messages, queries).topk(2)
            (gradient,) = torch.autograd.grad((best.values[:, 0] - best.values[:, 1]).sum(), messages)
        shares = nn.functional.normalize((gradient * messages.detach()).sum(-1).abs(), p=1)
        answers = [ANSWERS[index] for index in best.indices[:, 0].tolist()]
        return answers, dict(zip(self.channels, shares.T.tolist(), strict=True))


def as_events(streams: Sequence[Sequence[Sequence[float]]]) -> Tensor:
    """Streams x events x 6. Shorter streams begin with padding, whose dt is 0."""
    events = np.zeros((len(streams), max(map(len, streams)), len(Event._fields)), np.float32)
    for row, stream in enumerate(streams):
        events[row, -len(stream) :] = stream
    return torch.from_numpy(events)


def as_queries(queries: Sequence[Mapping[str, Any]]) -> Tensor:
    return torch.tensor([(ASKS.index(query["ask"]), query.get("key", 0)) for query in queries])


def _part(carried: State, channel: str) -> State:
    return {name.partition(".")[2]: tensor for name, tensor in carried.items() if name.partition(".")[0] == channel}


def _features(events: Tensor) -> Tensor:
    _, _, sign, command, boundary, reading = events.unbind(-1)
    is_authorised = command.abs() == 1
    rest = [sign, command * is_authorised, command * ~is_authorised / 2, boundary == SELECTIVE, boundary == GLOBAL]
    return 2 * torch.stack([*rest, reading], -1)
