"""Work out each cell of a surface, with its interval."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import EmptySliceError, EvidenceError
from troth.auditors.statistics.figures import UNKNOWN
from troth.auditors.statistics.metrics import rounded
from troth.auditors.statistics.ranges import span
from troth.contracts.analysis_schema import IntervalSpec
from troth.contracts.expressions.program import Program
from troth.contracts.expressions.surfaces import CompiledSurface, are_numbers
from troth.errors import counted
from troth.records.expressions import Kind, Node, apply, grade, interval_of
from troth.records.results import Estimate, Panel, SurfaceResult, SurfaceRow


def surface_results(
    program: Program, evaluator: Evaluator, skip_failures: bool
) -> tuple[dict[str, SurfaceResult], list[str]]:
    """The surfaces, and a note on each whose evidence fails. A study that stopped early has none of either."""
    results, notes = {}, []
    for name, surface in program.surfaces.items():
        failures: list[EvidenceError] = []
        estimate = partial(_estimate, evaluator=evaluator, default=program.plan.contract.interval, failures=failures)
        result = _result(surface, estimate)
        cells = [cell for panel in result.panels for row in panel.rows for cell in row.cells if cell]
        if not skip_failures or len(failures) < len(cells):
            results[name] = result
            notes += [
                f"{name}: no value in {counted(len(failures), 'cell')} ({str(error).rstrip('.')})."
                for error in failures[:1]
            ]
    return results, notes


def _result(surface: CompiledSurface, estimate: Callable[[Node], Estimate | None]) -> SurfaceResult:
    panels = []
    for grid in surface.grids():
        floor = surface.spec.supported.get(grid.across) if are_numbers(grid.columns) else None
        rows = []
        for label, nodes in grid.rows.items():
            cells = [estimate(node) if node else None for node in nodes]
            present = [(column, cell) for column, cell in zip(grid.columns, cells, strict=True) if cell]
            supported = None if floor is None else _supported(present, floor)
            rows.append(SurfaceRow(label=label, cells=tuple(cells), supported=supported))
        panels.append(Panel(across=grid.across, columns=tuple(grid.columns), rows=tuple(rows), floor=floor))
    roots = [node for _, node in surface.nodes]
    low, high = min(span(node).low for node in roots), max(span(node).high for node in roots)
    return SurfaceResult(
        title=surface.title,
        expressions=tuple(surface.expressions.values()),
        grade=grade(apply("max", *roots)),
        down=surface.spec.rows or "",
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
