"""Lesions of carried states. The referee makes them itself, and the subject is not told which it has been given."""

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from troth.phases.stream.spec import Lesion

States = dict[str, NDArray[Any]]
"""Named arrays, each with one row for each stream."""

Peers = Sequence[tuple[int, ...]]
"""For each row of the data, the streams of its group. Rows of one group share one tuple."""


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


def mixed(states: States, donors: Mapping[Lesion, States], asked: Sequence[tuple[int, Lesion | None]]) -> States:
    """Each row that is asked for, under its own lesion or none."""
    batch = rows_of(states, [row for row, _ in asked])
    for lesion, donor in donors.items():
        places = [place for place, (_, made) in enumerate(asked) if made == lesion]
        rows = [asked[place][0] for place in places]
        for name, values in donor.items():
            batch[name][places] = values[rows]
    return batch


def zeros(states: States) -> States:
    return {name: np.zeros_like(values[:1]) for name, values in states.items()}


def means(states: States, peers: Peers) -> States:
    """For each row, the mean over its peers. Whole numbers are rounded."""
    groups = {id(group): group for group in peers}
    places = {key: place for place, key in enumerate(groups)}
    found = {}
    for name, values in states.items():
        with np.errstate(invalid="ignore"):
            mean = np.stack([values[list(group)].mean(axis=0, dtype=np.float64) for group in groups.values()])
        found[name] = (mean if values.dtype.kind == "f" else mean.round()).astype(values.dtype)
    return rows_of(found, [places[id(group)] for group in peers])


def shuffled(peers: Peers, chance: random.Random) -> Peers:
    groups = {id(group): group for group in peers}
    drawn = {key: tuple(chance.sample(group, len(group))) for key, group in groups.items()}
    return [drawn[id(group)] for group in peers]


def partners(streams: Sequence[int], peers: Peers) -> list[int]:
    """For each row, the peer that follows its own stream."""
    groups = {id(members): members for members in peers}
    following = {key: dict(zip(members, [*members[1:], members[0]], strict=True)) for key, members in groups.items()}
    return [following[id(group)][stream] for stream, group in zip(streams, peers, strict=True)]
