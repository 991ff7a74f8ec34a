"""Work out each cell of a surface, with its interval."""

import math
from collections.abc import Sequence

from troth.auditors.analysis.evaluator import Evaluator
from troth.auditors.analysis.evidence import EmptySliceError, EvidenceError
from troth.auditors.analysis.figures import UNKNOWN
from troth.auditors.analysis.metrics import rounded
from troth.contracts.analysis_schema import IntervalSpec
from troth.contracts.expressions.nodes import Kind, Node, apply, grade, interval_of
from troth.contracts.expressions.ranges import span
from troth.contracts.expressions.surfaces import CompiledSurface, are_numbers
from troth.contracts.results import Estimate, Panel, SurfaceResult, SurfaceRow


def surface_result(surface: CompiledSurface, evaluator: Evaluator, default: IntervalSpec) -> SurfaceResult | None:
    """None where no cell has a value, as when the study stopped before its phase."""
    panels = []
    for grid in surface.grids():
        floor = surface.spec.supported.get(grid.across) if are_numbers(grid.columns) else None
        rows = []
        for label, nodes in grid.rows.items():
            cells = [_estimate(node, evaluator, default) if node else None for node in nodes]
            present = [(column, cell) for column, cell in zip(grid.columns, cells, strict=True) if cell]
            supported = None if floor is None else _supported(present, floor)
            rows.append(SurfaceRow(label=label, cells=tuple(cells), supported=supported))
        panels.append(Panel(across=grid.across, columns=tuple(grid.columns), rows=tuple(rows), floor=floor))
    if not any(cell and cell.mean is not None for panel in panels for row in panel.rows for cell in row.cells):
        return None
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


def _estimate(node: Node, evaluator: Evaluator, default: IntervalSpec) -> Estimate | None:
    """None for a slice with no items. Evidence that fails gives an estimate with no mean, which supports nothing."""
    try:
        mean = evaluator.value(node)
        bounds = evaluator.bounds(node, interval_of(node, default)) if node.kind is Kind.FIGURE else UNKNOWN
    except EmptySliceError:
        return None
    except EvidenceError:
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
