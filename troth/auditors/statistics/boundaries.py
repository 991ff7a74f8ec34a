"""O'Brien and Fleming's boundaries: how much surer a result must be at each of several looks."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from troth.auditors.statistics.range_bounds import boundary

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(200)
_LOWEST = -7.0
_SMALLEST_TAIL = 1e-100


class Look(NamedTuple):
    shares: tuple[float, ...]
    """Of the whole evidence, at each look. The last is 1."""
    number: int
    """Counted from 1."""

    def tail(self, whole: float) -> float:
        """The tail to use at this look, so that all looks together have the tail `whole`."""
        return max(float(ndtr(-_height(self.shares, whole) / math.sqrt(self.shares[self.number - 1]))), _SMALLEST_TAIL)

    def p_value(self, plain: float) -> float:
        """The `whole` at which `tail` gives `plain`."""
        height = -float(ndtri(plain)) * math.sqrt(self.shares[self.number - 1])
        return max(crossing_chance(self.shares, height), plain) if plain < 0.5 else 1


@lru_cache
def _height(shares: tuple[float, ...], tail: float) -> float:
    return boundary(lambda height: crossing_chance(shares, height) <= tail, 12, 0)


def crossing_chance(shares: Sequence[float], height: float) -> float:
    """That a Brownian motion is above `height` at one of these times, by integrating from each to the next."""
    half = (height - _LOWEST) / 2
    grid, places, mass, chance = _LOWEST + half * (_NODES + 1), np.zeros(1), np.ones(1), 0.0
    for before, now in pairwise([0, *shares]):
        spread = math.sqrt(now - before)
        chance += float(np.sum(mass * ndtr((places - height) / spread)))
        density = np.exp(-0.5 * ((grid[:, None] - places) / spread) ** 2) / (spread * math.sqrt(2 * math.pi))
        places, mass = grid, half * _WEIGHTS * np.sum(density * mass, axis=1)
    return chance
