"""Lay out charts. The template draws them, so that the same record gives the same bytes on any machine."""

import math
from collections.abc import Iterable, Mapping, Sequence

from troth.contracts.results import MetricResult
from troth.reports.blocks import CurveChart, IntervalChart, Line, Tick
from troth.reports.text import number

Curve = Sequence[tuple[float, float]]

_MOST_POINTS = 200
_LARGEST = 1e150


class _Axis:
    def __init__(self, values: Iterable[float], margin: float = 0.06) -> None:
        values = [max(-_LARGEST, min(_LARGEST, value)) for value in values]
        span = max(max(values) - min(values), 1e-6 * abs(max(values)), 1e-30) if len(set(values)) > 1 else 0
        room = span * margin if span else max(abs(values[0]), 1) / 2
        self.start, self.span = min(values) - room, span + 2 * room

    def place(self, value: float) -> float:
        return round(max(0, min(100, 100 * (value - self.start) / self.span)), 2)

    def ticks(self) -> list[Tick]:
        power = 10.0 ** math.floor(math.log10(self.span / 5))
        step = next(power * factor for factor in (1, 2, 5, 10) if self.span / (power * factor) <= 6)
        counts = range(math.ceil(self.start / step), math.floor((self.start + self.span) / step) + 1)
        return [Tick(self.place(count * step), number(count * step)) for count in counts]


def interval_chart(name: str, metric: MetricResult) -> IntervalChart | None:
    if metric.mean is None:
        return None
    seeds = [value for value in metric.per_seed if value is not None]
    bounds = [bound for bound in (metric.low, metric.high) if bound is not None]
    axis = _Axis([metric.mean, *bounds, *seeds, *metric.thresholds])
    return IntervalChart(
        title=name,
        low=None if metric.low is None else axis.place(metric.low),
        mean=axis.place(metric.mean),
        high=None if metric.high is None else axis.place(metric.high),
        seeds=[axis.place(value) for value in seeds],
        thresholds=[axis.place(value) for value in metric.thresholds],
        ticks=axis.ticks(),
    )


def curve_chart(title: str, curves: Mapping[str, Sequence[Curve]]) -> CurveChart:
    """One line for each seed of each condition."""
    points = [point for own in curves.values() for curve in own for point in curve]
    across, down = _Axis((x for x, _ in points), margin=0), _Axis(y for _, y in points)
    lines = [
        Line(index, " ".join(f"{across.place(x):g},{100 - down.place(y):g}" for x, y in _thinned(curve)))
        for index, own in enumerate(curves.values())
        for curve in own
    ]
    rising = [Tick(round(100 - tick.at, 2), tick.label) for tick in down.ticks()]
    return CurveChart(title, list(curves), lines, across.ticks(), rising)


def _thinned(curve: Curve) -> Curve:
    return [*curve[: -1 : -(-len(curve) // _MOST_POINTS)], curve[-1]]
