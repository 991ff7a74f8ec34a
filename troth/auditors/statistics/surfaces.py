"""Work out each cell of a surface, with its interval."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import EmptySliceError, EvidenceError
from troth.auditors.statistics.figures import UNKNOWN
from troth.auditors.statistics.metrics import rounded
from troth.auditors.statistics.program import MOST_LABELS, Program, are_numbers
from troth.auditors.statistics.ranges import span
from troth.errors import counted
from troth.records.analysis import Filter, Filters, IntervalSpec, PanelPlan, SurfacePlan
from troth.records.expressions import ExpressionError, Kind, Node, apply, grade, interval_of, tables
from troth.records.results import Estimate, Panel, SurfaceResult, SurfaceRow
from troth.records.slices import sliced


class _Side(NamedTuple):
    """A row or a column: its label, its key among the panel's cells, and the items that it keeps."""

    label: str
    key: str
    filters: Filters = ()


def surface_results(
    program: Program, evaluator: Evaluator, skip_failures: bool
) -> tuple[dict[str, SurfaceResult], list[str]]:
    """The surfaces, and a note on each whose evidence fails. A study that stopped early has none of either."""
    results, notes = {}, []
    for name, surface in program.plan.analysis.surfaces.items():
        failures: list[EvidenceError] = []
        estimate = partial(_estimate, evaluator=evaluator, default=program.interval, failures=failures)
        result = _result(program, surface, estimate)
        cells = [cell for panel in result.panels for row in panel.rows for cell in row.cells if cell]
        if not skip_failures or len(failures) < len(cells):
            results[name] = result
            notes += [
                f"{name}: no value in {counted(len(failures), 'cell')} ({str(error).rstrip('.')})."
                for error in failures[:1]
            ]
    return results, notes


def _sides(program: Program, keys: Iterable[str], is_field: bool, roots: Sequence[Node]) -> list[_Side]:
    if not is_field:
        return [_Side(key, key) for key in keys]
    (name,) = keys
    scored = (table for table in tables(*roots) if table.data)
    values = list(dict.fromkeys(value for table in scored for value in program.values_of(table, name)))
    values = sorted(values, key=float) if are_numbers(values) else values
    return [_Side(value, name, (Filter(name, (value,)),)) for value in values[:MOST_LABELS]]


def _cell(program: Program, panel: PanelPlan, row: _Side, column: _Side) -> Node | None:
    node, filters = program.nodes[panel.cells[row.key][column.key]], row.filters + column.filters
    with suppress(ExpressionError):  # the expression's own slice rules this cell out
        return sliced(node, filters) if filters else node
    return None


def _result(program: Program, surface: SurfacePlan, estimate: Callable[[Node], Estimate | None]) -> SurfaceResult:
    places = (place for panel in surface.panels for row in panel.cells.values() for place in row.values())
    roots, panels = [program.nodes[place] for place in dict.fromkeys(places)], []
    for panel in surface.panels:
        columns = _sides(program, next(iter(panel.cells.values())), panel.is_field, roots)
        labels = tuple(column.label for column in columns)
        floor, rows = panel.floor if are_numbers(labels) else None, []
        for row in _sides(program, panel.cells, surface.is_field, roots):
            cells = [estimate(node) if (node := _cell(program, panel, row, column)) else None for column in columns]
            present = [(label, cell) for label, cell in zip(labels, cells, strict=True) if cell]
            supported = None if floor is None else _supported(present, floor)
            rows.append(SurfaceRow(label=row.label, cells=tuple(cells), supported=supported))
        panels.append(Panel(across=panel.across, columns=labels, rows=tuple(rows), floor=floor))
    low, high = min(span(node).low for node in roots), max(span(node).high for node in roots)
    return SurfaceResult(
        title=surface.title,
        expressions=surface.expressions,
        grade=grade(apply("max", *roots)),
        down=surface.down,
        panels=tuple(panels),
        span=(low, high) if math.isfinite(low) and math.isfinite(high) else None,
    )


def _estimate(
    node: Node, evaluator: Evaluator, default: IntervalSpec, failures: list[EvidenceError]
) -> Estimate | None:
    """None for a slice with no items. Evidence that fails gives an estimate with no mean, which supports nothing."""
    try:
        mean = evaluator.value(node)
        bounds = evaluator.bounds(node, interval_of(node, default)) if node.kind is Kind.FIGURE else UNKNOWN
    except EmptySliceError:
        return None
    except EvidenceError as error:
        failures.append(error)
        return Estimate(mean=None, low=None, high=None)
    low, high = (rounded(bounds.low), rounded(bounds.high)) if bounds.is_known else (None, None)
    return Estimate(mean=rounded(mean), low=low, high=high)


def _supported(cells: Sequence[tuple[str, Estimate]], floor: float) -> str | None:
    last = None
    for column, cell in cells:
        if cell.low is None or cell.low < floor:
            break
        last = column
    return last
