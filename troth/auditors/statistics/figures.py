"""Estimates that can give their interval at any level, and the arithmetic between them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

from troth.auditors.statistics.ranges import Span
from troth.auditors.statistics.sampling import Basis, IntervalMethod, Sampling, Scores


class Bounds(NamedTuple):
    low: float
    high: float
    basis: frozenset[Basis] = frozenset()

    @property
    def is_known(self) -> bool:
        """An interval of no width claims certainty that nothing showed, so it counts as unknown too."""
        return bool(self.basis) and -math.inf < self.low < self.high < math.inf

    def within(self, span: Span) -> Bounds:
        return Bounds(*Span(self.low, self.high).within(span), self.basis)


UNKNOWN = Bounds(-math.inf, math.inf)


class Figure(ABC):
    @property
    def tangent(self) -> Linear | None:
        """Its value, and how it moves with the table means. None if it is no smooth function of them."""
        return None

    @abstractmethod
    def bounds(self, tail: float, method: IntervalMethod) -> Bounds:
        """An interval that misses the truth on each side with a chance of at most `tail`."""

    def clears_zero(self, sign: int, tail: float, method: IntervalMethod) -> bool:
        """Whether the interval lies wholly on one side of zero."""
        low, high, _ = self.bounds(tail, method)
        return low > 0 if sign > 0 else high < 0


@dataclass(frozen=True, eq=False)
class Linear(Figure):
    """A value that moves with a weighted sum of table means. With no weights, a fixed number."""

    value: float
    weights: Mapping[Scores, float] = field(default_factory=dict)

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.weights)

    @property
    def tangent(self) -> Linear:
        return self

    @property
    def fits_floats(self) -> bool:
        """Whether its variance can be worked out without overflow or underflow."""
        return all(1e-50 < abs(weight) < 1e50 for weight in self.weights.values())

    def bounds(self, tail: float, method: IntervalMethod) -> Bounds:
        if not self.fits_floats:
            return UNKNOWN
        below, above, basis = method.margins(self.sampling, tail)
        return Bounds(self.value - below, self.value + above, basis)

    def times(self, factor: float) -> Linear:
        return Linear(self.value * factor, {scores: w * factor for scores, w in self.weights.items() if factor})

    def plus(self, other: Linear) -> Linear:
        weights = dict(self.weights)
        for scores, weight in other.weights.items():
            earlier = weights.get(scores, 0)
            weights[scores] = 0 if math.isclose(earlier, -weight, rel_tol=1e-12) else earlier + weight
        return Linear(self.value + other.value, {scores: weight for scores, weight in weights.items() if weight})

    @property
    def samples(self) -> int:
        return 1 + max((scores.sample for scores in self.weights), default=0)

    def apart_from(self, other: Linear) -> Linear:
        """The same value, as though it came from seeds and items of its own."""
        moved = {replace(scores, sample=scores.sample + other.samples): w for scores, w in self.weights.items()}
        return Linear(self.value, moved)


def mean_of(scores: Scores) -> Linear:
    return Linear(float(scores.values.mean()), {scores: 1.0})


def weighted_sum(op: str, operands: Sequence[Figure]) -> Linear | None:
    """The sum or difference of linear figures, which keeps their pairing. None for any other arithmetic."""
    terms = [operand for operand in operands if isinstance(operand, Linear)]
    if op not in ("+", "-") or len(terms) < len(operands):
        return None
    return reduce(Linear.plus, terms if op == "+" else [terms[0], terms[1].times(-1)], Linear(0))
