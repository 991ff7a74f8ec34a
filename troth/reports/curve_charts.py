"""Lay out the curves that the subject logged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from troth.errors import counted
from troth.reports.blocks import Block, Paragraph, Tick
from troth.reports.charts import Axis
from troth.reports.text import shortened

Curve = Sequence[tuple[float, float]]

_MOST_CHARTS = 12
_MOST_CONDITIONS = 30
_MOST_SEEDS = 10
_MOST_POINTS = 20_000
_POINTS_IN_A_LINE = (20, 200)
_MOST_OVERLAID = 4


@dataclass(frozen=True)
class Line:
    condition: int
    points: str


@dataclass(frozen=True)
class CurveChart(Block):
    """Places are percentages of the plot, from its top left."""

    kind = "curves"
    title: str
    conditions: Sequence[str]
    lines: Sequence[Line]
    across: Sequence[Tick]
    down: Sequence[Tick]


@dataclass(frozen=True)
class CurveGrid(Block):
    """A small chart for each condition, on the same axes."""

    kind = "grid"
    title: str
    charts: Sequence[CurveChart]


def draw_curves(charts: Mapping[tuple[str, str], Mapping[str, Sequence[Curve]]]) -> Iterator[Block]:
    """`charts` is by phase and logged name, and then by condition."""
    drawn = {
        key: {condition: seed_curves[:_MOST_SEEDS] for condition, seed_curves in list(chart.items())[:_MOST_CONDITIONS]}
        for key, chart in list(charts.items())[:_MOST_CHARTS]
    }
    logged, lines = (
        sum(len(seed_curves) for chart in each.values() for seed_curves in chart.values()) for each in (charts, drawn)
    )
    for (phase, name), chart in drawn.items():
        points = max(_POINTS_IN_A_LINE[0], min(_POINTS_IN_A_LINE[1], _MOST_POINTS // lines))
        yield _chart(f"{phase}: {shortened(name, 80)} by step, a line for each seed (declared)", chart, points)
    if logged > lines:
        yield Paragraph(
            f"Left out: {counted(logged - lines, 'curve')}, past the first {_MOST_CHARTS} charts, {_MOST_CONDITIONS} "
            f"conditions and {_MOST_SEEDS} seeds. The cells' transcripts have them."
        )


def _chart(title: str, curves: Mapping[str, Sequence[Curve]], most_points: int) -> CurveChart | CurveGrid:
    """One line for each seed. Colours tell only a few conditions apart, so more than that get a chart each."""
    points = [point for seed_curves in curves.values() for curve in seed_curves for point in curve]
    across, down = Axis((x for x, _ in points), margin=0), Axis(y for _, y in points)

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
