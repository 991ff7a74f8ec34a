"""Lesions of carried states. The referee makes them itself, and the subject is not told which it has been given."""

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

States = dict[str, NDArray[Any]]
"""Named arrays, each with one row for each stream."""


def tensors_of(channels: Iterable[str], names: Iterable[str]) -> list[str]:
    wanted = set(channels)
    return [name for name in names if name.partition(".")[0] in wanted]


def channel_fault(channels: Sequence[str], names: Sequence[str]) -> str | None:
    """A tensor outside every channel would survive each lesion, and could hold all that the lesion should remove."""
    for channel in (channel for channel in channels if not tensors_of([channel], names)):
        return f'the channel "{channel}" has no carried tensor. There are: {", ".join(names) or "none"}.'
    for name in sorted(set(names) - set(tensors_of(channels, names))):
        return f'the carried tensor "{name}" is in no channel. Name it "{channels[0]}.{name}", or add a channel.'
    return None


def rows_of(states: States, rows: Sequence[int]) -> States:
    return {name: values[list(rows)] for name, values in states.items()}


def grafted(states: States, donor: Mapping[str, NDArray[Any]], channels: Iterable[str]) -> States:
    """`states`, with the donor's tensors for these channels. A donor of one row stands for every row."""
    return states | {name: np.broadcast_to(donor[name], states[name].shape) for name in tensors_of(channels, states)}


def zeros(states: States) -> States:
    return {name: np.zeros_like(values[:1]) for name, values in states.items()}


def means(states: States) -> States:
    """Over the streams. Whole numbers are rounded."""
    found = {}
    for name, values in states.items():
        with np.errstate(invalid="ignore"):
            mean = values.mean(axis=0, keepdims=True, dtype=np.float64)
        found[name] = (mean if values.dtype.kind == "f" else mean.round()).astype(values.dtype)
    return found


def strangers(count: int, chance: random.Random) -> list[int]:
    """For each of several streams, another one at random."""
    return [(own + chance.randrange(1, count)) % count for own in range(count)]
