"""Estimates that can give their interval at any level, and the arithmetic between them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

lazy from scipy.optimize import brentq

from troth.auditors.statistics.ranges import Span, combine
from troth.auditors.statistics.sampling import Basis, Sampling, Scores
from troth.records.analysis import Axis

Over = Sequence[Axis]

_SMALLEST_P = 1e-16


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
    @abstractmethod
    def bounds(self, tail: float, over: Over) -> Bounds:
        """An interval that misses the truth on each side with a chance of at most `tail`."""

    def clears_zero(self, sign: int, tail: float, over: Over) -> bool:
        """Whether the interval lies wholly on one side of zero."""
        low, high, _ = self.bounds(tail, over)
        return low > 0 if sign > 0 else high < 0

    def p_value(self, sign: int, over: Over) -> float:
        """The smallest tail at which the interval clears zero, so that tests and intervals never disagree."""
        if not self.clears_zero(sign, 0.5, over):
            return 1 - self.p_value(-sign, over) if self.clears_zero(-sign, 0.5, over) else 0.5
        fails, clears = math.log(_SMALLEST_P), math.log(0.5)
        while clears - fails > 1e-11:
            middle = (fails + clears) / 2
            fails, clears = (fails, middle) if self.clears_zero(sign, math.exp(middle), over) else (middle, clears)
        return math.exp(clears)


@dataclass(frozen=True, eq=False)
class Linear(Figure):
    """A value that moves with a weighted sum of table means. With no weights, a fixed number."""

    value: float
    weights: Mapping[Scores, float] = field(default_factory=dict)

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.weights)

    @property
    def fits_floats(self) -> bool:
        """Whether its variance can be worked out without overflow or underflow."""
        return all(1e-50 < abs(weight) < 1e50 for weight in self.weights.values())

    def bounds(self, tail: float, over: Over) -> Bounds:
        if not self.fits_floats:
            return UNKNOWN
        below, above, basis = self.sampling.margins(tail, over)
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


@dataclass(frozen=True, eq=False)
class Ratio(Figure):
    """Fieller's interval: the ratios r at which the interval of `top - r * bottom` holds zero."""

    top: Linear
    bottom: Linear
    """Its value is above zero."""

    @cached_property
    def tangent(self) -> Linear:
        value = self.top.value / self.bottom.value
        return Linear(value, self._excess(value).weights)

    def _excess(self, ratio: float) -> Linear:
        return self.top.plus(self.bottom.times(-ratio)).times(1 / self.bottom.value)

    def bounds(self, tail: float, over: Over) -> Bounds:
        near = self.tangent.bounds(tail, over)
        if not (near.is_known and self.bottom.clears_zero(1, tail, over)):
            return UNKNOWN
        return Bounds(self._end(-1, near.low, tail, over), self._end(1, near.high, tail, over), near.basis)

    def _end(self, outwards: int, start: float, tail: float, over: Over) -> float:
        """Move outwards from the tangent's bound, which stands where Fieller's would be tighter."""
        value = self.tangent.value

        def slack(ratio: float) -> float:
            low, high, _ = self._excess(ratio).bounds(tail, over)
            return high if outwards > 0 else -low

        inside = outside = start
        for _ in range(64):
            if (room := slack(outside)) <= 1e-12 * abs(start - value):
                if outside == start or room >= 0:
                    return outside
                return float(brentq(slack, inside, outside, xtol=1e-11 * abs(start - value), disp=False))
            inside, outside = outside, outside + outwards * max(abs(outside - value), room)
            if math.isinf(outside):
                break
        return outwards * math.inf

    def clears_zero(self, sign: int, tail: float, over: Over) -> bool:
        parts = (self.bottom, 1), (self.top, sign), (self.tangent, sign)
        return all(figure.clears_zero(side, tail, over) for figure, side in parts)


@dataclass(frozen=True, eq=False)
class Combined(Figure):
    """Any other arithmetic, from its operands' intervals, with the tail shared out among them."""

    op: str
    operands: Sequence[Figure]

    def bounds(self, tail: float, over: Over) -> Bounds:
        sampled = sum(_fixed(operand) is None for operand in self.operands)
        # abs(x) is max(x, -x). The best of several pays for the choice only on the side that the choice flatters.
        found = self._at(tail / (2 if self.op == "abs" else max(sampled, 1)), over)
        if self.op in ("max", "abs"):
            return found._replace(high=self._at(tail, over).high)
        return found._replace(low=self._at(tail, over).low) if self.op == "min" else found

    def _at(self, tail: float, over: Over) -> Bounds:
        parts = [operand.bounds(tail, over) for operand in self.operands]
        for operand, part in zip(self.operands, parts, strict=True):
            # A number with no spread, such as a size in bytes, may scale a figure but cannot compete with one.
            is_scale = self.op not in ("max", "min") and part.low == part.high
            if not (part.is_known or is_scale or _fixed(operand) is not None):
                return UNKNOWN
        low, high = combine(self.op, [Span(part.low, part.high) for part in parts])
        return Bounds(low, high, frozenset().union(*(part.basis for part in parts)))


def _fixed(figure: Figure) -> float | None:
    return figure.value if isinstance(figure, Linear) and not figure.weights else None


def _scaled(figure: Figure, factor: float) -> Figure:
    if isinstance(figure, Ratio):
        return Ratio(figure.top.times(factor), figure.bottom)
    return figure.times(factor) if isinstance(figure, Linear) else Combined("*", [figure, Linear(factor)])


def _sum(operands: Sequence[Figure]) -> Figure:
    linear = Linear(0)
    for operand in operands:
        linear = linear.plus(operand) if isinstance(operand, Linear) else linear
    others = [operand for operand in operands if not isinstance(operand, Linear)]
    if not others:
        return linear
    if len(others) == 1 and isinstance(ratio := others[0], Ratio) and not linear.weights:
        return Ratio(ratio.top.plus(ratio.bottom.times(linear.value)), ratio.bottom)
    return Combined("+", [*others, linear])


def calculate(op: str, operands: Sequence[Figure]) -> Figure:
    """The figure for an operation, kept linear or a ratio where it can be, since those have the tightest intervals."""
    first, last = operands[0], operands[-1]
    if op == "+":
        return _sum(operands)
    if op == "negative":
        return _scaled(first, -1)
    if op == "unpaired" and isinstance(first, Linear) and isinstance(last, Linear):
        last = last.apart_from(first)
    if op in ("-", "unpaired"):
        return _sum([first, _scaled(last, -1)])
    if op in ("*", "/") and (factor := _fixed(last)):
        return _scaled(first, factor if op == "*" else 1 / factor)
    if op == "*" and (factor := _fixed(first)) is not None:
        return _scaled(last, factor)
    if op == "/" and isinstance(first, Linear) and isinstance(last, Linear) and last.value:
        sign = math.copysign(1, last.value)
        return Ratio(first.times(sign), last.times(sign))
    return Combined(op, operands)
