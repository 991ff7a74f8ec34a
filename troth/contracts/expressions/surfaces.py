"""Compile a surface: one expression for each row and column, sliced where those are fields of the data."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from troth.contracts.analysis_schema import Metric, Surface
from troth.contracts.expressions.compiler import Compiler, ExpressionSource
from troth.contracts.expressions.syntax import ExpressionError, Filter, Filters
from troth.contracts.expressions.templates import Binding, fill
from troth.records.expressions import Broken, Many, Node, sliced, tables
from troth.records.fields import Problem
from troth.records.yaml_reader import Location

MOST_LABELS = 60
"""Along one side. A field with more values, such as an id, makes no picture."""


class Header(NamedTuple):
    """A row or a column: the variable that it fills in, or the items that it keeps."""

    label: str
    binding: Binding
    filters: Filters = ()
    expression: str = ""


@dataclass(frozen=True)
class Grid:
    across: str
    columns: list[str]
    rows: dict[str, list[Node | None]]


class CompiledSurface:
    def __init__(self, compiler: Compiler, name: str, at: Location, spec: Surface, binding: Binding) -> None:
        self._compiler, self._name, self._at = compiler, name, at
        self.spec = spec
        self.title = fill(spec.title or name, binding)
        self.expressions = {label: fill(text, binding) for label, text in spec.expressions.items()}
        self.nodes: dict[tuple[ExpressionSource, Node], None] = {}
        """Each expression, marked as sliced by the surface's fields, which is all that lint needs."""
        self._roots: dict[str, Node] = {}
        for axis in (spec.rows, *spec.columns):
            if self._is_variable(axis) and not any(f"{{{axis}}}" in text for text in self.expressions.values()):
                message = f'"{axis}" is a variable under `for_each`, and the value has no {{{axis}}}. Rename or use it.'
                compiler.problems.append(Problem(at, message))
        for across in spec.columns:
            for row in self._rows():
                for column in self._parts(across):
                    self._root(row, column)

    def grids(self) -> Iterator[Grid]:
        """With the values that the data gives its fields."""
        rows = self._rows(expand=True)
        for across in self.spec.columns:
            columns = self._parts(across, expand=True)
            cells = {row.label: [self._cell(row, column) for column in columns] for row in rows}
            yield Grid(across, [column.label for column in columns], cells)

    def _is_variable(self, axis: str | None) -> bool:
        return axis in self._compiler.plan.contract.for_each

    def _rows(self, expand: bool = False) -> list[Header]:
        if self.spec.rows is None:
            return [Header(label or self._name, {}, (), text) for label, text in self.expressions.items()]
        return [part._replace(expression=self.expressions[""]) for part in self._parts(self.spec.rows, expand)]

    def _parts(self, axis: str, expand: bool = False) -> list[Header]:
        if self._is_variable(axis):
            return [Header(value, {axis: value}) for value in self._compiler.plan.contract.for_each[axis]]
        if not (expand and (values_of := self._compiler.values_of)):
            return [Header(axis, {}, (Filter(axis, ()),))]
        scored = (table for table in tables(*self._roots.values()) if table.data)
        values = list(dict.fromkeys(value for table in scored for value in values_of(table, axis)))
        values = sorted(values, key=float) if are_numbers(values) else values
        return [Header(value, {}, (Filter(axis, (value,)),)) for value in values[:MOST_LABELS]]

    def _root(self, row: Header, column: Header) -> Node:
        text = fill(row.expression, {**row.binding, **column.binding})
        source = ExpressionSource(self._at, text, "exploratory", self._name, metric=Metric(value=text))
        term = self._compiler.compile(source)
        filters = row.filters + column.filters
        try:
            if isinstance(term, Many):
                raise ExpressionError("this stands for several values, and a cell holds one. Join them with mean(...).")
            if not any(own.values for own in filters) and not isinstance(term, Broken):
                self.nodes[source, sliced(term, filters) if filters else term] = None
        except ExpressionError as error:
            self._compiler.problems.append(Problem(self._at, str(error)))
            return Broken(str(error))
        return self._roots.setdefault(text, term)

    def _cell(self, row: Header, column: Header) -> Node | None:
        node, filters = self._root(row, column), row.filters + column.filters
        with suppress(ExpressionError):  # the expression's own slice rules this cell out
            return sliced(node, filters) if filters else node
        return None


def are_numbers(labels: list[str]) -> bool:
    try:
        return all(math.isfinite(float(label)) for label in labels)
    except ValueError:
        return False
