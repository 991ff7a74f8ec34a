"""A plan's stored expressions as trees, with each slice written out for the values that the data gives its field."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from troth.records.analysis import Filter, Filters, MetricPlan, RulePlan, StoredNode
from troth.records.expressions import (
    Apply,
    Broken,
    Calibrated,
    Constant,
    ExpressionError,
    Node,
    ScoreTable,
    apply,
    tables,
)
from troth.records.plan import Plan
from troth.records.results import REFUTE
lazy from troth.records.slices import sliced, with_tables

MOST_LABELS = 60
"""Along one side of a surface. A field with more values, such as an id, makes no picture."""

ValuesOf = Callable[[ScoreTable, str], Sequence[str]]
"""The values that a field takes among a table's items."""


class Rule(NamedTuple):
    label: str
    expression: str
    node: Node


class Decision(NamedTuple):
    """How one hypothesis gets its verdict."""

    claim: str
    gate: Rule | None
    rules: tuple[Rule, ...]
    otherwise: str

    @property
    def supporting(self) -> Rule | None:
        """The rule that bears the claim out: the first that does not refute it."""
        return next((rule for rule in self.rules if rule.label != REFUTE), None)

    def passes_with(self, verdict: str) -> bool:
        return self.supporting is not None and self.supporting.label == verdict


class Reported(NamedTuple):
    """One figure of the report: a metric, or one of its members or slices."""

    metric: MetricPlan
    node: Node


class Program:
    def __init__(self, plan: Plan, values_of: ValuesOf) -> None:
        analysis, self.plan, self.values_of = plan.analysis, plan, values_of
        assert analysis.interval
        self.interval = analysis.interval
        self.nodes: list[Node] = []
        for stored in analysis.nodes:
            try:
                self.nodes.append(self._node(stored))
            except ExpressionError as error:
                self.nodes.append(Broken(str(error)))
        self.metrics, self.exploratory = self._figures(analysis.metrics), self._figures(analysis.exploratory)
        self.calibrations = {name: self.nodes[place] for name, place in analysis.calibrations.items()}
        self.gates = {name: self._rule(gate) for name, gate in analysis.gates.items()}
        self.hypotheses = {
            name: Decision(
                planned.claim,
                self._rule(planned.gate) if planned.gate else None,
                tuple(map(self._rule, planned.rules)),
                planned.otherwise,
            )
            for name, planned in analysis.hypotheses.items()
        }

    @property
    def uncorrected(self) -> dict[str, Decision]:
        return {name: found for name, found in self.hypotheses.items() if name not in self.plan.analysis.corrected}

    def _rule(self, rule: RulePlan) -> Rule:
        return Rule(rule.label, rule.expression, self.nodes[rule.node])

    def _node(self, stored: StoredNode) -> Node:
        args = [self.nodes[place] for place in stored.args]
        for broken in (arg for arg in args if isinstance(arg, Broken)):
            return broken
        match stored.op:
            case "constant":
                return Constant(stored.value, text=stored.text)
            case "calibrated":
                return Calibrated(stored.name, stored.phase, args[0], text=stored.text)
            case "table":
                phase = self.plan.phases[stored.phase]
                column, condition = phase.columns[stored.column], cast(Calibrated, args[0]) if args else stored.name
                data = phase.items if column.per_item else None
                return ScoreTable(phase.name, condition, stored.column, column, data, stored.filters, text=stored.text)
        if stored.each:
            args = self._each(args[0], stored.each[0], [self.nodes[place] for place in stored.each[1]])
        else:  # the slices in a list count as its members
            parts = zip(args, (self.plan.analysis.nodes[place] for place in stored.args), strict=True)
            spliced = ((arg, part.each and part.op == stored.op and not part.text) for arg, part in parts)
            args = [node for arg, is_list in spliced for node in (arg.children if is_list else [arg])]
        if stored.op == "average" and stored.text:
            return Apply("/", (apply("+", *args), Constant(len(args))), text=stored.text)
        return Apply(stored.op, tuple(args), stored.interval, stored.labels, text=stored.text)

    def _values(self, term: Node, name: str) -> list[str]:
        found = {value for table in tables(term) if table.data for value in self.values_of(table, name)}
        return sorted(found, key=lambda value: (len(value) if value.isdigit() else 0, value))

    def _each(self, template: Node, name: str, terms: Sequence[Node]) -> list[Node]:
        """With no values to be had, the template stays, and fails as an empty slice."""
        values, *others = (self._values(term, name) for term in terms)
        if any(other != values for other in others):
            raise ExpressionError("these lists do not pair up. Give them the same length, or the same slices.")

        def filled(value: str) -> Node:
            def refilter(filters: Filters) -> Filters:
                return tuple(Filter(name, (value,)) if old == (name, (), False) else old for old in filters)

            return with_tables(template, refilter, lambda text: text.replace(f"{name}=*", f"{name}={value}"))

        return [filled(value) for value in values] or [template]

    def _figures(self, metrics: Mapping[str, MetricPlan]) -> dict[str, Reported]:
        figures: dict[str, Reported] = {}
        for name, metric in metrics.items():
            node = self.nodes[metric.node]
            is_list = isinstance(node, Apply) and node.op == "members"
            members = {str(member): member for member in node.children} if is_list else {name: node}
            for field in metric.by:
                with suppress(ExpressionError):
                    slices = [(Filter(field, (value,)),) for value in self._values(node, field)] or [
                        (Filter(field, ()),)
                    ]
                    members |= {str(part): part for part in [sliced(node, filters) for filters in slices]}
            figures |= {label: Reported(metric, member) for label, member in members.items()}
        return figures


def are_numbers(labels: Iterable[str]) -> bool:
    try:
        return all(math.isfinite(float(label)) for label in labels)
    except ValueError:
        return False
