"""Compile a surface: one expression for each row and column. Those along a field of the data share one."""

from collections.abc import Callable
from typing import NamedTuple

from troth.contracts.analysis_schema import Metric, Surface
from troth.contracts.expressions.compiler import Compiler, ExpressionSource
from troth.contracts.expressions.templates import Binding, fill
from troth.contracts.expressions.terms import Many
from troth.records.analysis import Filter, Filters, PanelPlan, SurfacePlan
from troth.records.expressions import Broken, ExpressionError, Node
from troth.records.fields import Location, Problem
from troth.records.slices import sliced


class _Side(NamedTuple):
    """A row or a column: the variable that it fills in, or the field that it slices by."""

    label: str
    binding: Binding
    filters: Filters = ()


class CompiledSurface:
    def __init__(self, compiler: Compiler, name: str, at: Location, spec: Surface, binding: Binding) -> None:
        self._compiler, self._name, self._at = compiler, name, at
        self.spec = spec
        self.title = fill(spec.title or name, binding)
        self.expressions = {label: fill(text, binding) for label, text in spec.expressions.items()}
        self.nodes: dict[tuple[ExpressionSource, Node], None] = {}
        """Each expression, marked as sliced by the surface's fields, which is all that lint needs."""
        for axis in (spec.rows, *spec.columns):
            if self._is_variable(axis) and not any(f"{{{axis}}}" in text for text in self.expressions.values()):
                message = f'"{axis}" is a variable under `for_each`, and the value has no {{{axis}}}. Rename or use it.'
                compiler.problems.append(Problem(at, message))
        rows = [(_Side(label or name, {}), text) for label, text in self.expressions.items()]
        rows = [(row, self.expressions[""]) for row in self._sides(spec.rows)] if spec.rows else rows
        self._cells = {
            across: {
                row.label: {column.label: self._cell(text, row, column) for column in self._sides(across)}
                for row, text in rows
            }
            for across in spec.columns
        }

    def stored(self, store: Callable[[Node], int]) -> SurfacePlan:
        panels = (
            PanelPlan(
                across=across,
                is_field=not self._is_variable(across),
                floor=self.spec.supported.get(across),
                cells={row: {column: store(node) for column, node in cells.items()} for row, cells in rows.items()},
            )
            for across, rows in self._cells.items()
        )
        return SurfacePlan(
            title=self.title,
            expressions=tuple(self.expressions.values()),
            down=self.spec.rows or "",
            is_field=self.spec.rows is not None and not self._is_variable(self.spec.rows),
            panels=tuple(panels),
        )

    def _is_variable(self, axis: str | None) -> bool:
        return axis in self._compiler.spec.for_each

    def _sides(self, axis: str) -> list[_Side]:
        if self._is_variable(axis):
            return [_Side(value, {axis: value}) for value in self._compiler.spec.for_each[axis]]
        return [_Side(axis, {}, (Filter(axis, ()),))]

    def _cell(self, expression: str, row: _Side, column: _Side) -> Node:
        text = fill(expression, {**row.binding, **column.binding})
        source = ExpressionSource(self._at, text, "exploratory", self._name, metric=Metric(value=text))
        term, filters = self._compiler.compile(source), row.filters + column.filters
        try:
            if isinstance(term, Many):
                raise ExpressionError("this stands for several values, and a cell holds one. Join them with mean(...).")
            if not isinstance(term, Broken):
                self.nodes[source, sliced(term, filters) if filters else term] = None
        except ExpressionError as error:
            self._compiler.problems.append(Problem(self._at, str(error)))
            return Broken(str(error))
        return term
