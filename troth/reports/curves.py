"""The section of a report that draws what the subject logged."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from troth.auditors.history import StudyHistory
from troth.errors import counted
from troth.records.cells import Cell
from troth.records.evidence import CellEvidence
from troth.reports.blocks import Block, Paragraph
from troth.reports.charts import Curve, curve_charts
from troth.reports.items import is_public
from troth.reports.text import shortened

_MOST_CHARTS = 12
_MOST_CONDITIONS = 30
_MOST_SEEDS = 10
_MOST_POINTS = 20_000
_POINTS_IN_A_LINE = (20, 200)


class _Log(BaseModel):
    """A transcript without its items, which are slow to build."""

    log: list[dict[str, float | str | None]] = []


def curves(history: StudyHistory, cells: Mapping[Cell, CellEvidence]) -> Iterator[Block]:
    charts: dict[tuple[str, str], dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for cell, evidence in cells.items():
        for name, curve in _series(history.load(_Log, evidence.transcript)).items() if is_public(evidence) else ():
            charts[cell.phase, name][cell.condition].append(curve)
    drawn = {
        key: {condition: seed_curves[:_MOST_SEEDS] for condition, seed_curves in list(chart.items())[:_MOST_CONDITIONS]}
        for key, chart in list(charts.items())[:_MOST_CHARTS]
    }
    logged, lines = (
        sum(len(seed_curves) for chart in each.values() for seed_curves in chart.values()) for each in (charts, drawn)
    )
    for (phase, name), chart in drawn.items():
        points = max(_POINTS_IN_A_LINE[0], min(_POINTS_IN_A_LINE[1], _MOST_POINTS // lines))
        yield curve_charts(f"{phase}: {shortened(name, 80)} by step, a line for each seed (declared)", chart, points)
    if logged > lines:
        yield Paragraph(
            f"Left out: {counted(logged - lines, 'curve')}, past the first {_MOST_CHARTS} charts, {_MOST_CONDITIONS} "
            f"conditions and {_MOST_SEEDS} seeds. The cells' transcripts have them."
        )


def _series(logged: _Log) -> dict[str, Curve]:
    series: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for point in logged.log:
        step = point.get("step")
        for name, value in point.items():
            if name != "step" and isinstance(value, float):
                series[name].append((step if isinstance(step, float) else len(series[name]), value))
    return {name: curve for name, curve in series.items() if len(curve) > 1}
