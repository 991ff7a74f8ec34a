"""Everything in a contract that is an expression, compiled: metrics, gates, calibrations, tests and rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from troth.contracts.analysis_schema import Hypothesis, Metric
from troth.contracts.expressions.compiler import Compiler, ExpressionSource, Role, ValuesOf
from troth.contracts.expressions.surfaces import CompiledSurface
from troth.contracts.expressions.syntax import KEYWORDS, NAME, ExpressionError
from troth.contracts.expressions.templates import Binding, bindings, fill
from troth.records.expressions import Broken, Many, Node, Term, members
from troth.records.fields import Problem
from troth.records.plan import Plan
from troth.records.yaml_reader import Location

T = TypeVar("T")

GATE = "gate"


class Rule(NamedTuple):
    label: str
    source: ExpressionSource
    node: Node


@dataclass(frozen=True)
class Decision:
    """How one hypothesis gets its verdict."""

    location: Location
    claim: str
    gate: Rule | None
    rules: tuple[Rule, ...]
    otherwise: str

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys([*(rule.label for rule in self.rules), self.otherwise]))


class Reported(NamedTuple):
    """One figure of the report: a metric, or one of its members or slices."""

    source: ExpressionSource
    node: Node


class Program:
    """Without `values_of`, slices by a field stay unexpanded, which is enough for lint."""

    def __init__(self, plan: Plan, values_of: ValuesOf | None = None) -> None:
        self.plan = plan
        self._compiler = Compiler(plan, values_of)
        self.problems = self._compiler.problems
        self.terms = self._compiler.terms
        contract = plan.contract

        metrics = list(self._declare_metrics("metrics", "metric", contract.metrics))
        exploratory = list(self._declare_metrics("exploratory", "exploratory", contract.exploratory))
        calibrations = list(self._declare_calibrations())
        tests = list(self._declare_tests())

        self.metrics = {name: figure for source in metrics for name, figure in self._figures(source)}
        self.exploratory = {name: figure for source in exploratory for name, figure in self._figures(source)}
        self.calibrations = {source.name: self._node(source) for source in calibrations}
        for source in tests:
            self._node(source)
        self.gates = {
            phase.name: self._rule(GATE, ("phases", index, "gate"), phase.gate, phase.name)
            for index, phase in enumerate(contract.phases)
            if phase.gate
        }
        self.hypotheses = {
            name: self._decision(at, hypothesis, binding)
            for name, at, hypothesis, binding in self._expanded(("hypotheses",), contract.hypotheses)
        }
        self.surfaces = {
            name: CompiledSurface(self._compiler, name, at, surface, binding)
            for name, at, surface, binding in self._expanded(("surfaces",), contract.surfaces)
        }

    def nodes(self) -> Iterator[tuple[ExpressionSource, Node]]:
        """Every compiled expression, with the metrics' slices."""
        yield from (*self.metrics.values(), *self.exploratory.values())
        for surface in self.surfaces.values():
            yield from surface.nodes
        for source, term in self.terms.items():
            if not source.metric:
                yield from ((source, node) for node in members(term))

    def _expanded(self, section: Location, entries: Mapping[str, T]) -> Iterator[tuple[str, Location, T, Binding]]:
        seen: set[str] = set()
        for template, entry in entries.items():
            at = (*section, template)
            try:
                copies = bindings(template, self.plan.contract.for_each)
            except ExpressionError as error:
                self.problems.append(Problem(at, str(error)))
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
        for index, phase in enumerate(self.plan.contract.phases):
            for name, expression in phase.calibrate.items():
                at = ("phases", index, "calibrate", name)
                if name in self.plan.params or name in self.plan.groups:
                    self.problems.append(Problem(at, f'a condition is named "{name}" too. Rename the value.'))
                if self._declare(source := ExpressionSource(at, expression, "calibrated", name, phase.name)):
                    yield source

    def _declare_tests(self) -> Iterator[ExpressionSource]:
        for family, tests in self.plan.contract.families.items():
            declared = self._compiler.families.setdefault(family, {})
            for name, at, expression, binding in self._expanded(("families", family), tests):
                if self._is_usable(name, at):
                    declared[name] = ExpressionSource(at, fill(expression, binding), "test", f"{family}.{name}")
                    yield declared[name]

    def _figures(self, source: ExpressionSource) -> Iterator[tuple[str, Reported]]:
        terms: list[Term] = [self._compiler.compile(source)]
        if isinstance(terms[0], Broken):
            yield source.name, Reported(source, terms[0])
            return
        for name in source.metric.by if source.metric else ():
            try:
                terms.append(self._compiler.each(terms[0], name))
            except ExpressionError as error:
                self.problems.append(Problem((*source.location, "by"), str(error)))
        for term in terms:
            for node in members(term):
                yield str(node) if isinstance(term, Many) else source.name, Reported(source, node)

    def _node(self, source: ExpressionSource) -> Node:
        return members(self._compiler.compile(source))[0]

    def _rule(self, label: str, at: Location, expression: str, phase: str | None = None) -> Rule:
        source = ExpressionSource(at, expression, "rule", phase=phase)
        return Rule(label, source, self._node(source))

    def _decision(self, at: Location, hypothesis: Hypothesis, binding: Binding) -> Decision:
        gate = self._rule(GATE, (*at, "gate"), fill(hypothesis.gate, binding)) if hypothesis.gate else None
        rules = tuple(
            self._rule(label, (*at, "rules", index), fill(expression, binding))
            for index, rule in enumerate(hypothesis.rules)
            for label, expression in rule.items()
        )
        return Decision(at, fill(hypothesis.claim, binding), gate, rules, hypothesis.otherwise)
