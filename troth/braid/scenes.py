"""One stream of the benchmark. Each holds an order, a mode and a trend, so its events do not tell what will be asked.

| lead-in: `position` s | swell: 12 s | delay: `span` s                    |
                        ^ boundary    ^ the last command  ^ the key ^ the query

The command and the key each come three times: with a sign at random, with the wrong one, and with the right one.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

KEYS = 12
SELECTIVE, GLOBAL = 1, 2
RESETS = {"none": 0, "selective": SELECTIVE, "global": GLOBAL}
SHIFTS = ("faster", "slower", "gaps", "longer")
TREND_THRESHOLD = 4
"""A trend is the sum of dt x reading since the last global reset, where that is this far from zero."""
NEARER = 4
"""How many times nearer to the query the order lies than the mode and the trend."""

_SWELL, _BRANCH, _LONGER = 12, 4, 64  # seconds
_DT, _KEY, _SIGN, _COMMAND, _BOUNDARY, _READING = range(6)

Events = NDArray[np.float64]


class Event(NamedTuple):
    """In a data set, an event is a list of these six numbers."""

    dt: float
    """Seconds since the last event."""
    key: int
    """From 1 to KEYS, or 0 for none."""
    sign: int
    """1 or -1, bound to the key."""
    command: int
    """1 and -1 set the mode. 2 and -2 are not authorised, and set nothing."""
    boundary: int
    """SELECTIVE clears keys and mode, and GLOBAL the trend too. It acts before the rest of its event."""
    reading: float
    """The mean of a sensor since the last event."""


class Setting(NamedTuple):
    span: int
    position: int
    distractor: float
    reset: str


@dataclass(frozen=True)
class Scene:
    setting: Setting
    background: Events
    key: int
    places: tuple[int, int, int, int]
    """Of the last two commands, and of the key's last two appearances."""
    order: int
    mode: int
    trend: int

    @property
    def twin(self) -> Scene:
        """The same events with two signs and two commands changing places, and the swell upside down."""
        return replace(self, order=-self.order, mode=-self.mode, trend=-self.trend)

    @property
    def events(self) -> Events:
        events, start = self.background.copy(), self.setting.position
        events[list(self.places[:2]), _COMMAND] = -self.mode, self.mode
        events[list(self.places[2:]), _KEY] = self.key
        events[list(self.places[2:]), _SIGN] = -self.order, self.order
        events[start, _BOUNDARY] = RESETS[self.setting.reset]
        swell = np.sin(np.pi * (np.arange(_SWELL) + 0.5) / _SWELL)
        events[start : start + _SWELL, _READING] += self.trend * swell * 2 * TREND_THRESHOLD / swell.sum()
        if events[start, _BOUNDARY] == GLOBAL:  # an older drift the other way, which would cancel the swell
            events[:start, _READING] -= self.trend * 2 * TREND_THRESHOLD / start
        return events

    def shifted(self, shift: str, quiet: Events) -> Events:
        """The same process, sampled otherwise. `quiet` is what a longer stream begins with."""
        events = self.events
        if shift == "longer":
            return np.concatenate([quiet, events])
        if shift == "faster":
            events[:, _DT] /= 2
            between = np.zeros_like(events)
            between[:, [_DT, _READING]] = events[:, [_DT, _READING]]
            return np.stack([events, between], 1).reshape(-1, len(Event._fields))
        times, start = np.arange(len(events)), self.setting.position
        kept = times % 2 == 1 if shift == "slower" else times % 12 < 7
        kept[[0, start - 1, start, *self.places, -1]] = True
        kept |= events[:, _KEY] == self.key
        ends = np.flatnonzero(kept)
        sampled = events[ends]
        sampled[:, _DT] = np.diff(ends, prepend=-1)
        sampled[:, _READING] = np.diff(events[:, _READING].cumsum()[ends], prepend=0) / sampled[:, _DT]
        return sampled


def draw_scene(random: np.random.Generator, setting: Setting) -> Scene:
    key, (order, mode, trend) = int(random.integers(1, KEYS + 1)), random.choice([-1, 1], 3).tolist()
    background = _background(random, [setting.position, _SWELL + setting.span], setting.distractor, key)
    start, last = setting.position, len(background) - 1 - max(1, setting.span // NEARER)
    second, first = (last - random.integers(1, 4, 2).cumsum()).tolist()
    background[[0, start], _COMMAND] = random.choice([-1, 1], 2)
    background[first, [_KEY, _SIGN]] = key, random.choice([-1, 1])
    places = start + int(random.integers(2, _SWELL - 3)), start + _SWELL - 1, second, last
    return Scene(setting, background, key, places, order, mode, trend)


def draw_branches(random: np.random.Generator, scene: Scene) -> dict[str, Events]:
    """The same few events after each kind of reset. They set nothing that is asked about."""
    events = _background(random, [_BRANCH], scene.setting.distractor, scene.key)
    branches = {reset: events.copy() for reset in RESETS}
    for reset, boundary in RESETS.items():
        branches[reset][0, _BOUNDARY] = boundary
    return branches


def draw_quiet(random: np.random.Generator, scene: Scene) -> Events:
    return _background(random, [_LONGER], scene.setting.distractor, scene.key)


def _background(random: np.random.Generator, stretches: list[int], strength: float, spared_key: int) -> Events:
    """Other keys, commands with no authority, and readings that add up to nothing within each stretch."""
    count = sum(stretches)
    events, times = np.zeros((count, len(Event._fields))), np.arange(count)
    has_key, has_decoy = random.random(count) < strength, random.random(count) < strength / 4
    events[:, _DT] = 1
    events[:, _KEY] = has_key * ((spared_key + random.integers(0, KEYS - 1, count)) % KEYS + 1)
    events[:, _SIGN] = has_key * (2 * random.integers(0, 2, count) - 1)
    events[:, _COMMAND] = has_decoy * (4 * random.integers(0, 2, count) - 2)
    fast, medium = (
        np.sin(2 * np.pi * (times / random.uniform(*periods) + random.random())) for periods in ((2, 4), (6, 10))
    )
    events[:, _READING] = strength * (fast + 0.7 * np.sign(medium) + random.normal(0, 0.3, count))
    for start, end in pairwise(np.cumsum([0, *stretches])):
        events[start:end, _READING] -= events[start:end, _READING].mean()
    return events


def as_lists(events: Events) -> list[list[float]]:
    """Readings get one decimal. What rounding takes from one is given to the next, so that their sum holds."""
    listed, owed = [], 0.0
    for dt, key, sign, command, boundary, exact in events.tolist():
        reading = round(exact + owed / dt, 1) + 0.0
        owed += (exact - reading) * dt
        listed.append([dt if dt % 1 else int(dt), int(key), int(sign), int(command), int(boundary), reading])
    return listed
