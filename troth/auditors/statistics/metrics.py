"""The figures of the report, and the notes that go with them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import EvidenceError
from troth.auditors.statistics.figures import UNKNOWN
from troth.auditors.statistics.program import Program, Reported
from troth.auditors.statistics.wording import NO_INTERVAL, caveat, describe
from troth.records.analysis import IntervalSpec
from troth.records.expressions import COMPARISONS, LOGIC, Apply, Kind, Node, grade, interval_of, unwrapped, walk
from troth.records.results import MetricResult

_NAMES_IN_A_NOTE = 8


def rounded(value: float | None) -> float | None:
    """Without the last digits, which are rounding error and could differ between machines."""
    return None if value is None else float(f"{value:.14g}") + 0.0


class Reporter:
    """Works out the metrics, and gathers what a reader should know about them and about the rules' intervals."""

    def __init__(self, program: Program, evaluator: Evaluator, skip_failures: bool) -> None:
        self._evaluator, self._skip_failures = evaluator, skip_failures
        self._default = program.interval
        self._notes: dict[str, set[str]] = defaultdict(set)
        self._thresholds: dict[Node, set[float]] = defaultdict(set)
        decisions = program.hypotheses.values()
        gates = [*program.gates.values(), *filter(None, (decision.gate for decision in decisions))]
        for rule in (*gates, *(rule for decision in decisions for rule in decision.rules)):
            self._read(rule.node)

    def results(self, figures: Mapping[str, Reported]) -> dict[str, MetricResult]:
        results = {}
        for name, (metric, node) in figures.items():
            try:
                results[name] = self._result(name, metric.expression, node)
            except EvidenceError as error:
                if not self._skip_failures:
                    self._notes[f"no value ({str(error).rstrip('.')})"].add(name)
                    results[name] = MetricResult(
                        mean=None,
                        low=None,
                        high=None,
                        expression=metric.expression,
                        grade=grade(node),
                        method="no value",
                    )
        return results

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(sorted(f"{_listed(names)}: {note}." for note, names in self._notes.items()))

    def _result(self, name: str, expression: str, node: Node) -> MetricResult:
        mean, bounds, method = self._evaluator.value(node), UNKNOWN, NO_INTERVAL
        if node.kind is Kind.FIGURE:
            spec = interval_of(node, self._default)
            bounds = self._evaluator.bounds(node, spec)
            method = describe(bounds, spec) + ", widened for the looks" * bool(self._evaluator.evidence.look)
            if bounds.is_known:
                self._note(name, node, spec)
        return MetricResult(
            mean=rounded(mean),
            low=rounded(bounds.low) if bounds.is_known else None,
            high=rounded(bounds.high) if bounds.is_known else None,
            expression=expression,
            grade=grade(node),
            method=method,
            per_seed=tuple(self._per_seed(node)) if node.kind is Kind.FIGURE else (),
            thresholds=tuple(sorted(self._thresholds[node])),
        )

    def _per_seed(self, node: Node) -> Iterable[float | None]:
        for evaluator in self._evaluator.by_seed:
            try:
                yield rounded(evaluator.value(node))
            except EvidenceError:
                yield None

    def _note(self, name: str, node: Node, spec: IntervalSpec) -> None:
        if note := caveat(self._evaluator.bounds(node, spec), spec, len(self._evaluator.evidence.seeds)):
            self._notes[note].add(name)

    def _read(self, rule: Node) -> None:
        """Take from a rule the thresholds that it sets, and the intervals that it uses."""
        if isinstance(rule, Apply) and rule.op in LOGIC:
            for arg in rule.args:
                self._read(arg)
        elif isinstance(rule, Apply) and rule.op in COMPARISONS:
            with suppress(EvidenceError):
                self._read_comparison(rule)

    def _read_comparison(self, comparison: Apply) -> None:
        for side, other in (comparison.args, comparison.args[::-1]):
            while isinstance(side, Apply) and side.op in ("low", "high", "estimate"):
                side = side.args[0]
            if other.kind is Kind.FIXED and (threshold := rounded(self._evaluator.value(other))) is not None:
                self._thresholds[side].add(threshold)
        for node in walk(comparison):
            if isinstance(node, Apply) and node.op in ("low", "high") and node.interval:
                self._note(str(node.args[0]), unwrapped(node.args[0]), node.interval)
            elif isinstance(node, Apply) and node.op == "p" and node.interval:
                self._note(f"the test {node.args[0]}", Apply("-", node.args[0].children), node.interval)


def _listed(names: set[str]) -> str:
    shown = sorted(names)[:_NAMES_IN_A_NOTE]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")
