"""Smooth functions of table means, which keep the pairing between their tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from troth.auditors.statistics.figures import Bounds, Figure, Linear
from troth.auditors.statistics.nonlinear import Combined, Ratio, combined
from troth.auditors.statistics.ranges import Span, combine
from troth.auditors.statistics.sampling import IntervalMethod

_SMOOTH = ("+", "*", "/", "log", "exp", "sqrt")


def calculate(op: str, operands: Sequence[Figure]) -> Figure:
    if op == "unpaired" and not all(isinstance(operand, Linear) for operand in operands):
        return Combined("-", operands)
    return _smoothed(combined(op, operands))


def _smoothed(figure: Figure) -> Figure:
    if type(figure) is not Combined or figure.op not in _SMOOTH:
        return figure
    operands = [_smoothed(operand) for operand in figure.operands]
    return Smooth(figure.op, operands) if all(operand.tangent for operand in operands) else figure


@dataclass(frozen=True, eq=False)
class Smooth(Combined):
    """The delta method finds how far the means may move. The function is then worked out at both ends of that move."""

    @cached_property
    def tangent(self) -> Linear:
        tangents = [tangent for operand in self.operands if (tangent := operand.tangent)]
        values = [tangent.value for tangent in tangents]
        value = _at(self.op, values)
        terms = (tangent.times(slope) for tangent, slope in zip(tangents, _slopes(self.op, values, value), strict=True))
        return Linear(value, reduce(Linear.plus, terms).weights)

    def bounds(self, tail: float, method: IntervalMethod) -> Bounds:
        sampled = sum(bool(operand.tangent and operand.tangent.weights) for operand in self.operands)
        near = self.tangent.bounds(tail, method)
        # With one operand there is no pairing to keep, and its own bounds give exact ones.
        if sampled < 2 or not (near.is_known and _is_regular(self, tail, method) and _variance(self.tangent)):
            return super().bounds(tail, method)
        value = self.tangent.value
        low, high = (_moved(self, self.tangent, end - value) for end in (near.low, near.high))
        return Bounds(low if low < value else near.low, high if high > value else near.high, near.basis)


def _at(op: str, values: Sequence[float]) -> float:
    """NaN where the operation has no value."""
    low, high = combine(op, [Span(value, value) for value in values])
    return low if low == high else math.nan


def _slopes(op: str, values: Sequence[float], value: float) -> list[float]:
    match op:
        case "*":
            return [values[1], values[0]]
        case "/":
            return [1 / values[1], -value / values[1]]
        case "log":
            return [1 / values[0]]
        case "exp":
            return [value]
        case "sqrt":
            return [0.5 / value if value else math.inf]
    return [1] * len(values)


def _is_regular(figure: Figure, tail: float, method: IntervalMethod) -> bool:
    """Whether the tangent can stand for the function. Near a zero, a product is too flat and the rest too steep."""

    def avoids_zero(operand: Figure) -> bool:
        return any(operand.clears_zero(sign, tail, method) for sign in (1, -1))

    if isinstance(figure, Ratio):
        return avoids_zero(figure.bottom)
    if not isinstance(figure, Smooth):
        return True
    critical = figure.operands if figure.op == "*" else figure.operands[-1:]
    is_clear = figure.op in ("+", "exp") or any(map(avoids_zero, critical))
    return is_clear and all(_is_regular(operand, tail, method) for operand in figure.operands)


def _variance(figure: Linear) -> float:
    """With the noise in both parts, so that covariances follow from it."""
    seeds, items, _ = figure.sampling.components
    return seeds.variance + items.variance


def _moved(figure: Figure, direction: Linear, step: float) -> float:
    """A figure's value if `direction` moves by `step`, and every mean moves with it as far as they are correlated."""
    if isinstance(figure, Linear):
        if not figure.weights or not _variance(figure):
            return figure.value
        scale = math.sqrt(_variance(direction) / _variance(figure))
        correlation = _variance(direction.plus(figure.times(scale))) / (2 * _variance(direction)) - 1
        return figure.value + step * correlation / scale
    if isinstance(figure, Ratio):
        return _at("/", [_moved(part, direction, step) for part in (figure.top, figure.bottom)])
    assert isinstance(figure, Smooth)
    return _at(figure.op, [_moved(operand, direction, step) for operand in figure.operands])
