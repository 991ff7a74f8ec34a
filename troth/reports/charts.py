"""Lay out charts. The template draws them, so that the same record gives the same bytes on any machine."""

import math
from collections.abc import Iterable
from decimal import Decimal

from troth.records.results import MetricResult
from troth.reports.blocks import IntervalChart, Tick
from troth.reports.text import number

_LARGEST = 1e150


class Axis:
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
    axis = Axis([metric.mean, *bounds, *seeds, *metric.thresholds])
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
