"""Everything in a contract that is an expression, compiled: metrics, gates, calibrations, tests and rules."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from troth.contracts.analysis_schema import AnalysisSpec, Hypothesis, Metric
from troth.contracts.expressions.compiler import Compiler, ExpressionSource, Role
from troth.contracts.expressions.node_table import NodeTable
from troth.contracts.expressions.surfaces import CompiledSurface
from troth.contracts.expressions.syntax import KEYWORDS, NAME
from troth.contracts.expressions.templates import Binding, bindings, fill
from troth.contracts.expressions.terms import members
from troth.errors import no_such
from troth.records.analysis import AnalysisPlan, ConclusionPlan, HypothesisPlan, MetricPlan, RulePlan
from troth.records.expressions import Broken, ExpressionError, Node, ScoreTable, tables
from troth.records.fields import Location, Problem
from troth.records.plan import CLASS_COLUMN, PREDICTED, SCORE, PhasePlan, Plan

GATE = "gate"


class CompiledRule(NamedTuple):
    label: str
    source: ExpressionSource
    node: Node


@dataclass(frozen=True)
class CompiledHypothesis:
    """How one hypothesis gets its verdict."""

    location: Location
    claim: str
    gate: CompiledRule | None
    rules: tuple[CompiledRule, ...]
    otherwise: str

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys([*(rule.label for rule in self.rules), self.otherwise]))


class CompiledAnalysis:
    """`plan` is the given plan with its expressions stored. The rest is for lint."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.spec = plan, AnalysisSpec.from_plan(plan.analysis.settings)
        self._compiler = Compiler(plan, spec := self.spec)
        self.problems = self._compiler.problems
        self.terms = self._compiler.terms
        self._metrics = list(self._declare_metrics("metrics", "metric", spec.metrics))
        self._exploratory = list(self._declare_metrics("exploratory", "exploratory", spec.exploratory))
        calibrations = list(self._declare_calibrations())
        tests = list(self._declare_tests())
        self._figures = [
            (source, node) for source in (*self._metrics, *self._exploratory) for node in self._parts(source)
        ]
        self._calibrations = {source.name: self._node(source) for source in calibrations}
        for source in tests:
            self._node(source)
        self._gates = {
            phase.name: self._rule(GATE, ("phases", index, "gate"), phase.gate, phase.name)
            for index, phase in enumerate(plan.phases.values())
            if phase.gate
        }
        self.hypotheses = {
            name: self._decision(at, hypothesis, binding)
            for name, at, hypothesis, binding in self._expanded(("hypotheses",), spec.hypotheses)
        }
        self.surfaces = {
            name: CompiledSurface(self._compiler, name, at, surface, binding)
            for name, at, surface, binding in self._expanded(("surfaces",), spec.surfaces)
        }
        self._on_demand = [table for _, node in self.nodes() for table in tables(node) if table.column == PREDICTED]
        self.plan = plan.model_copy(update={"analysis": self._stored(), "phases": self._phases()})

    def _phases(self) -> dict[str, PhasePlan]:
        """A phase records each answer's class only if some expression counts classes there."""
        counting = {table.phase for table in self._on_demand}
        return {
            name: phase.model_copy(update={"columns": phase.columns | {PREDICTED: CLASS_COLUMN}})
            if phase.whole_name in counting
            else phase
            for name, phase in self.plan.phases.items()
        }

    def _corrected(self) -> tuple[str, ...]:
        named = self.spec.correct
        for name in (name for name in named if name not in (*self.hypotheses, "all")):
            message = no_such("hypothesis", name, self.hypotheses)
            self.problems.append(Problem(("correct",), message, missing=("hypotheses", name)))
        return tuple(name for name in self.hypotheses if name in named or named == ("all",))

    def nodes(self) -> Iterator[tuple[ExpressionSource, Node]]:
        """Every compiled expression, with the metrics' slices."""
        yield from self._figures
        for surface in self.surfaces.values():
            yield from surface.nodes
        for source, term in self.terms.items():
            if not source.metric:
                yield from ((source, node) for node in members(term))

    def sliced_tables(self) -> Iterator[tuple[Location, str, ScoreTable]]:
        for source, node in self.nodes():
            yield from ((source.location, table.data, table) for table in tables(node) if table.data and table.filters)

    def _stored(self) -> AnalysisPlan:
        table = NodeTable()

        def rule(compiled: CompiledRule) -> RulePlan:
            return RulePlan(
                label=compiled.label, expression=compiled.source.expression, node=table.store(compiled.node)
            )

        def metric(source: ExpressionSource) -> MetricPlan:
            assert source.metric
            by, spread, node = source.metric.by, source.metric.spread, table.store(self.terms[source])
            deviations = spread and (spread.seeds, spread.items, spread.noise)
            return MetricPlan(expression=source.expression, node=node, by=by, spread=deviations)

        sliced_fields: dict[str, set[str]] = defaultdict(set)
        for _, data, scores in self.sliced_tables():
            sliced_fields[data].update(part.field for part in scores.filters)
        return AnalysisPlan(
            settings=self.plan.analysis.settings,
            interval=self._compiler.scope.interval,
            metrics={source.name: metric(source) for source in self._metrics},
            exploratory={source.name: metric(source) for source in self._exploratory},
            calibrations={name: table.store(node) for name, node in self._calibrations.items()},
            gates={name: rule(gate) for name, gate in self._gates.items()},
            hypotheses={
                name: HypothesisPlan(
                    claim=compiled.claim,
                    gate=compiled.gate and rule(compiled.gate),
                    rules=tuple(map(rule, compiled.rules)),
                    otherwise=compiled.otherwise,
                )
                for name, compiled in self.hypotheses.items()
            },
            surfaces={name: surface.stored(table.store) for name, surface in self.surfaces.items()},
            conclusions=tuple(ConclusionPlan(when=written.when, say=written.say) for written in self.spec.conclusions),
            sliced_fields={data: tuple(sorted(fields)) for data, fields in sliced_fields.items()},
            class_fields={str(t.data): self.plan.scores[SCORE].against or "expected" for t in self._on_demand},
            corrected=self._corrected(),
            nodes=tuple(table.places),
        )

    def _expanded[T](self, section: Location, entries: Mapping[str, T]) -> Iterator[tuple[str, Location, T, Binding]]:
        seen: set[str] = set()
        for template, entry in entries.items():
            at = (*section, template)
            try:
                copies = bindings(template, self.spec.for_each)
            except ExpressionError as error:
                self.problems.append(Problem(at, str(error), missing=error.missing))
                continue
            for binding in copies:
                if (name := fill(template, binding)) in seen:
                    self.problems.append(Problem(at, f'"{name}" is defined twice. Rename one.'))
                seen.add(name)
                yield name, at, entry, binding

    def _is_usable(self, name: str, at: Location) -> bool:
        if not NAME.fullmatch(name):
            reason = "Use letters, digits and _, and begin with a letter"
        elif name in KEYWORDS:
            reason = "It has a meaning there already. Choose another name"
        else:
            return True
        self.problems.append(Problem(at, f'"{name}" cannot stand in an expression. {reason}.'))
        return False

    def _declare(self, source: ExpressionSource) -> bool:
        if not self._is_usable(source.name, source.location):
            return False
        earlier = self._compiler.names.setdefault(source.name, source)
        if earlier.location[0] != source.location[0] or earlier.phase != source.phase:
            message = f'"{source.name}" is also defined under `{earlier.location[0]}`. Rename one.'
            self.problems.append(Problem(source.location, message))
        return earlier is source

    def _declare_metrics(self, section: str, role: Role, metrics: Mapping[str, Metric]) -> Iterator[ExpressionSource]:
        for name, at, metric, binding in self._expanded((section,), metrics):
            if self._declare(source := ExpressionSource(at, fill(metric.value, binding), role, name, metric=metric)):
                yield source

    def _declare_calibrations(self) -> Iterator[ExpressionSource]:
        for index, phase in enumerate(self.plan.phases.values()):
            for name, expression in phase.calibrates.items():
                at = ("phases", index, "calibrate", name)
                if name in self.plan.conditions or name in self.plan.groups:
                    self.problems.append(Problem(at, f'a condition is named "{name}" too. Rename the value.'))
                if self._declare(source := ExpressionSource(at, expression, "calibrated", name, phase.name)):
                    yield source

    def _declare_tests(self) -> Iterator[ExpressionSource]:
        for family, tests in self.spec.families.items():
            declared = self._compiler.families.setdefault(family, {})
            for name, at, expression, binding in self._expanded(("families", family), tests):
                if self._is_usable(name, at):
                    declared[name] = ExpressionSource(at, fill(expression, binding), "test", f"{family}.{name}")
                    yield declared[name]

    def _parts(self, source: ExpressionSource) -> list[Node]:
        """A metric's members, and one node that stands for its slices by each field."""
        term = self._compiler.compile(source)
        parts = members(term)
        for name in source.metric.by if source.metric and not isinstance(term, Broken) else ():
            try:
                parts += members(self._compiler.each(term, name))
            except ExpressionError as error:
                self.problems.append(Problem((*source.location, "by"), str(error)))
        return parts

    def _node(self, source: ExpressionSource) -> Node:
        return members(self._compiler.compile(source))[0]

    def _rule(self, label: str, at: Location, expression: str, phase: str | None = None) -> CompiledRule:
        source = ExpressionSource(at, expression, "rule", phase=phase)
        return CompiledRule(label, source, self._node(source))

    def _decision(self, at: Location, hypothesis: Hypothesis, binding: Binding) -> CompiledHypothesis:
        gate = self._rule(GATE, (*at, "gate"), fill(hypothesis.gate, binding)) if hypothesis.gate else None
        rules = tuple(
            self._rule(label, (*at, "rules", index), fill(expression, binding))
            for index, rule in enumerate(hypothesis.rules)
            for label, expression in rule.items()
        )
        return CompiledHypothesis(at, fill(hypothesis.claim, binding), gate, rules, hypothesis.otherwise)
