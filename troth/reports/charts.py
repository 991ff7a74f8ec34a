"""Lay out charts. The template draws them, so that the same record gives the same bytes on any machine."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from troth.records.results import MetricResult
from troth.reports.blocks import CurveChart, CurveGrid, IntervalChart, Line, Tick
from troth.reports.text import number

Curve = Sequence[tuple[float, float]]

_MOST_OVERLAID = 4
_LARGEST = 1e150


class _Axis:
    def __init__(self, values: Iterable[float], margin: float = 0.06) -> None:
        values = [max(-_LARGEST, min(_LARGEST, value)) for value in values]
        span = max(max(values) - min(values), 1e-6 * abs(max(values)), 1e-30) if len(set(values)) > 1 else 0
        room = span * margin if span else max(abs(values[0]), 1) / 2
        self.start, self.span = min(values) - room, span + 2 * room

    def place(self, value: float) -> float:
        return round(max(0, min(100, 100 * (value - self.start) / self.span)), 2)

    def ticks(self, most: int = 6) -> list[Tick]:
        power = float(f"1e{Decimal(self.span / most).adjusted()}")
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if self.span / (power * factor) <= most)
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
        figures=f"{number(metric.mean)} ({number(metric.low)} to {number(metric.high)})",
        low=None if metric.low is None else axis.place(metric.low),
        mean=axis.place(metric.mean),
        high=None if metric.high is None else axis.place(metric.high),
        seeds=[axis.place(value) for value in seeds],
        thresholds=[Tick(axis.place(value), number(value)) for value in sorted(metric.thresholds)],
        ticks=axis.ticks(),
    )


def curve_charts(title: str, curves: Mapping[str, Sequence[Curve]], most_points: int) -> CurveChart | CurveGrid:
    """One line for each seed. Colours tell only a few conditions apart, so more than that get a chart each."""
    points = [point for seed_curves in curves.values() for curve in seed_curves for point in curve]
    across, down = _Axis((x for x, _ in points), margin=0), _Axis(y for _, y in points)

    def line(colour: int, curve: Curve) -> Line:
        thinned = [*curve[: -1 : -(-len(curve) // most_points)], curve[-1]]
        return Line(colour, " ".join(f"{across.place(x):.4g},{100 - down.place(y):.3g}" for x, y in thinned))

    def chart(title: str, conditions: list[str], lines: list[Line], ticks: int) -> CurveChart:
        rising = [Tick(round(100 - tick.at, 2), tick.label) for tick in down.ticks(ticks)]
        return CurveChart(title, conditions, lines, across.ticks(ticks), rising)

    if len(curves) > _MOST_OVERLAID:
        return CurveGrid(
            title, [chart(name, [], [line(0, each) for each in seed_curves], 4) for name, seed_curves in curves.items()]
        )
    return chart(
        title, list(curves), [line(n, each) for n, seed_curves in enumerate(curves.values()) for each in seed_curves], 6
    )
