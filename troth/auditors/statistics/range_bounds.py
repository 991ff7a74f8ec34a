"""Margins that follow from the range of the scores, and so allow for bad items that the sample missed."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import betaincinv, ndtri
lazy from scipy.optimize import brentq

from troth.auditors.statistics.sampling import Array

_STEEPEST = -30


def unseen_share(count: float, tail: float) -> float:
    """The largest share of a population that `count` draws could all miss, with chance `tail`."""
    return -math.expm1(math.log(tail) / count)


def boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """The last point on the way from `inside` to `outside` at which a condition holds."""
    for _ in range(50):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def beta_margin(room: float, width: float, variance: float, count: float, tail: float) -> float:
    """Clopper and Pearson's margin towards one end of the range, extended to scores between the ends.

    One more draw is placed at that end, `room` from the mean and `width` from the farthest score, and a beta
    distribution is matched to the Bayesian bootstrap of the whole.
    """
    share, kept = room / width, count / (count + 1)
    mean = kept * share
    spread = kept * variance / width / width + kept * (1 - kept) * share**2
    strength = mean * (1 - mean) * (count + 2) / spread - 1
    return room - width * float(betaincinv(strength * mean, strength * (1 - mean), tail))


def tango_margin(won: float, lost: float, count: float, step: float, tail: float) -> float:
    """Tango's margin below the share of pairs that were won, less the share that were lost.

    `step` is the correction for continuity.
    """
    gain, limit = won - lost, float(ndtri(tail)) ** 2

    def is_plausible(truth: float) -> bool:
        linear = (2 - gain) * truth - won - lost
        likeliest_lost = (math.sqrt(max(linear**2 + 8 * lost * truth * (1 - truth), 0)) - linear) / 4
        return count * max(gain - step - truth, 0) ** 2 <= limit * (2 * likeliest_lost + truth * (1 - truth))

    return gain - boundary(is_plausible, gain, -1)


def gaffke_margin(deviations: Array, room: float, tail: float) -> float:
    """Gaffke's margin below a mean: the Bayesian bootstrap, with one more draw at the end of the range.

    Its quantile comes from the saddlepoint approximation, so no random number enters a verdict.
    """
    heights = np.append(np.maximum(deviations / room + 1, 0), 0)

    @cache
    def tilted(log_depth: float) -> tuple[float, float]:
        """The mean under weights that lean towards the end, and the normal score of so low a mean."""
        depth = math.exp(log_depth)
        weights = 1 / (heights + depth)
        mean = float(np.sum(weights * heights) / np.sum(weights))
        root = math.sqrt(max(2 * float(np.sum(np.log1p((heights - mean) / (mean + depth)))), 1e-30))
        size = math.sqrt(float(np.sum(((heights - mean) * weights) ** 2)))
        return mean, root + math.log(size / root) / root

    score = -float(ndtri(tail))
    # The search starts at the depth that a normal curve would give. Far beyond it, the sums are mostly rounding.
    steeper = flatter = start = math.log(float(np.std(heights)) * math.sqrt(len(heights)) / max(score, 0.01))
    while tilted(steeper)[1] <= score:
        if (steeper := steeper - 1) < _STEEPEST:
            return room
    while tilted(flatter)[1] >= score and flatter < start + 3:
        flatter += 1
    if tilted(flatter)[1] < score:
        flatter = float(brentq(lambda at: tilted(at)[1] - score, steeper, flatter, xtol=1e-11))
    return room * max(1 - tilted(flatter)[0], 0)
