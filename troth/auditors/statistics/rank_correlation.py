"""Spearman's correlation between the members of a sweep and their fixed positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from troth.auditors.statistics import operators
from troth.auditors.statistics.figures import UNKNOWN, Bounds, Figure
from troth.auditors.statistics.sampling import Array, Basis, IntervalMethod
from troth.auditors.statistics.smooth import calculate

_MOST_PAIRS = 2_000


def _centred_ranks(values: Array) -> Array:
    """Values that agree but for rounding are tied."""
    return np.asarray(operators.order(values[:, None], values[None, :]).sum(axis=1) / 2)


def spearman(positions: Array, values: Array) -> float:
    """A flat curve has no correlation."""
    first, second = _centred_ranks(positions), _centred_ranks(values)
    size = math.sqrt(float(np.sum(first**2) * np.sum(second**2)))
    return float(np.sum(first * second)) / size if size else 0


@dataclass(frozen=True, eq=False)
class RankCorrelation(Figure):
    """Each pair of members whose order is in doubt is counted against the correlation for one bound, and for it for
    the other. The pairs share the tail."""

    positions: Array
    members: Sequence[Figure]

    @cached_property
    def _rises(self) -> list[tuple[float, Figure]]:
        """For each pair, its weight in the correlation, and how far the later member lies above the earlier."""
        ranks, count = _centred_ranks(self.positions), len(self.members)
        size = 2 * math.sqrt(float(np.sum(ranks**2)) * count * (count**2 - 1) / 12)
        return [
            (float(ranks[later] - ranks[earlier]) / size, calculate("-", [self.members[later], self.members[earlier]]))
            for earlier, later in combinations(np.argsort(ranks, kind="stable").tolist(), 2)
            if ranks[later] > ranks[earlier]
        ]

    def bounds(self, tail: float, method: IntervalMethod) -> Bounds:
        if math.comb(len(self.members), 2) > _MOST_PAIRS:
            return UNKNOWN
        low, high, basis = 0.0, 0.0, frozenset[Basis]()
        for weight, rise in self._rises:
            if not (found := rise.bounds(tail / len(self._rises), method)).is_known:
                return UNKNOWN
            low += weight if found.low > 0 else -weight
            high += -weight if found.high < 0 else weight
            basis |= found.basis
        # If every pair is sure, the interval would have no width. It then allows for one swap of neighbours.
        swap = 2 * min(weight for weight, _ in self._rises) * math.isclose(low, high)
        return Bounds(low - swap, high + swap, basis)
