"""The section of a report that has what the subject logged."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from pydantic import BaseModel

from troth.auditors.history import StudyHistory
from troth.records.cells import Cell
from troth.records.evidence import CellEvidence
from troth.reports.blocks import Block
from troth.reports.items import is_public
lazy from troth.reports.curve_charts import Curve, draw_curves


class _Log(BaseModel):
    """A transcript without its items, which are slow to build."""

    log: list[dict[str, float | str | None]] = []


def curves(history: StudyHistory, cells: Mapping[Cell, CellEvidence]) -> Iterable[Block]:
    charts: dict[tuple[str, str], dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for cell, evidence in cells.items():
        for name, curve in (
            _series(history.load(_Log, evidence.transcript)).items() if is_public(history, evidence) else ()
        ):
            charts[cell.phase, name][cell.condition].append(curve)
    return draw_curves(charts) if charts else ()


def _series(logged: _Log) -> dict[str, Curve]:
    series: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for point in logged.log:
        step = point.get("step")
        for name, value in point.items():
            if name != "step" and isinstance(value, float):
                series[name].append((step if isinstance(step, float) else len(series[name]), value))
    return {name: curve for name, curve in series.items() if len(curve) > 1}
