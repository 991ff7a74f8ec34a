"""Figures that are no weighted sum of table means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

lazy from scipy.optimize import brentq

from troth.auditors.statistics.figures import UNKNOWN, Bounds, Figure, Linear
from troth.auditors.statistics.ranges import Span, combine
from troth.auditors.statistics.sampling import IntervalMethod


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

    def bounds(self, tail: float, method: IntervalMethod) -> Bounds:
        near = self.tangent.bounds(tail, method)
        if not (near.is_known and self.bottom.clears_zero(1, tail, method)):
            return UNKNOWN
        return Bounds(self._end(-1, near.low, tail, method), self._end(1, near.high, tail, method), near.basis)

    def _end(self, outwards: int, start: float, tail: float, method: IntervalMethod) -> float:
        """Move outwards from the tangent's bound, which stands where Fieller's would be tighter."""
        value = self.tangent.value

        def slack(ratio: float) -> float:
            low, high, _ = self._excess(ratio).bounds(tail, method)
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

    def clears_zero(self, sign: int, tail: float, method: IntervalMethod) -> bool:
        parts = (self.bottom, 1), (self.top, sign), (self.tangent, sign)
        return all(figure.clears_zero(side, tail, method) for figure, side in parts)


@dataclass(frozen=True, eq=False)
class Combined(Figure):
    """Any other arithmetic, from its operands' intervals, with the tail shared out among them."""

    op: str
    operands: Sequence[Figure]

    def bounds(self, tail: float, method: IntervalMethod) -> Bounds:
        sampled = sum(_fixed(operand) is None for operand in self.operands)
        # abs(x) is max(x, -x). The best of several pays for the choice only on the side that the choice flatters.
        found = self._at(tail / (2 if self.op == "abs" else max(sampled, 1)), method)
        if self.op in ("max", "abs"):
            return found._replace(high=self._at(tail, method).high)
        return found._replace(low=self._at(tail, method).low) if self.op == "min" else found

    def _at(self, tail: float, method: IntervalMethod) -> Bounds:
        parts = [operand.bounds(tail, method) for operand in self.operands]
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


def combined(op: str, operands: Sequence[Figure]) -> Figure:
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
