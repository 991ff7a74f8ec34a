"""Train a network on the benchmark's lessons, with or without the scarcity that is meant to divide its labour."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from troth.braid.network import ANSWERS, Network, as_events, as_queries
from troth.braid.scenes import KEYS
from troth.memories import State

_LOG_POINTS = 20


@dataclass(frozen=True)
class Regime:
    steps: int = 1500
    batch: int = 64
    lr: float = 0.01
    shortest_window: int | None = None
    """Each stream's attention sees a random number of events, from this up to its whole window."""
    channel_dropout: float = 0
    """The chance that a channel gives nothing to a stream's readouts."""
    dropout: float = 0
    """The same for each number of a channel's message, by itself."""
    balanced: bool = True
    """Otherwise a lesson is drawn less often the longer its delay, in proportion."""


def train(network: Network, rows: Sequence[Mapping[str, Any]], regime: Regime, log: Callable[..., None]) -> None:
    events = as_events([row["input"]["events"] for row in rows])
    queries = as_queries([query for row in rows for query in row["input"]["queries"]]).view(len(rows), -1, 2)
    answers = torch.tensor([[ANSWERS.index(answer) for answer in row["expected"]] for row in rows])
    weights = torch.tensor([1 if regime.balanced else 1 / row["span"] for row in rows], dtype=torch.float)
    optimiser = torch.optim.AdamW(network.parameters(), regime.lr, betas=(0.9, 0.98), fused=True)
    losses = []
    for step in range(1, regime.steps + 1):
        optimiser.param_groups[0]["lr"] = regime.lr * min(1, step / 20, 3 * (1 - (step - 1) / regime.steps))
        batch = weights.multinomial(regime.batch, replacement=True)
        logits = _logits(network, *_with_other_keys(events[batch], queries[batch]), regime)
        loss = nn.functional.cross_entropy(logits, answers[batch].flatten())
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        losses.append(loss.item())
        if len(losses) >= regime.steps / _LOG_POINTS:
            log(step=step, loss=round(sum(losses) / len(losses), 4))
            losses = []


def _with_other_keys(events: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """The same lessons with their keys renamed, so that a network cannot learn them by heart."""
    names = nn.functional.pad(torch.rand(len(events), KEYS).argsort(1) + 1, (1, 0))
    events[..., 1] = names.gather(1, events[..., 1].long())
    queries[..., 1] = names.gather(1, queries[..., 1])
    return events, queries.flatten(0, 1)


def _logits(network: Network, events: Tensor, queries: Tensor, regime: Regime) -> Tensor:
    streams, each = len(events), len(queries) // len(events)
    carried = network.carry(
        {name: tensor.expand(streams, *tensor.shape) for name, tensor in network.blank().items()}, events
    )
    if regime.shortest_window:
        carried = _with_random_windows(carried, regime.shortest_window)
    messages = network.messages({name: tensor.repeat_interleave(each, 0) for name, tensor in carried.items()}, queries)
    is_heard = torch.rand(streams, len(network.channels), 1) >= regime.channel_dropout
    messages = nn.functional.dropout(messages * is_heard.repeat_interleave(each, 0), regime.dropout)
    return network.logits(messages, queries)


def _with_random_windows(carried: State, shortest: int) -> State:
    """Evenly in the logarithm, so that short windows are common."""
    shortened = {}
    for name, filled in ((name, tensor) for name, tensor in carried.items() if name.endswith(".filled")):
        window = carried[name.replace(".filled", ".keys")].shape[1]
        shortened[name] = filled.minimum((shortest * (window / shortest) ** torch.rand(len(filled))).round())
    return carried | shortened
