"""Work out nodes on the evidence. None is unknown, and evidence that fails raises."""

from collections.abc import Collection

import numpy as np

from troth.auditors.statistics import operators
from troth.auditors.statistics.evidence import Evidence, EvidenceError, failure
from troth.auditors.statistics.figures import UNKNOWN, Bounds, Figure, Linear, calculate, mean_of
from troth.auditors.statistics.ranges import span
from troth.auditors.statistics.sampling import Array, Scores
from troth.records.analysis import IntervalSpec
from troth.records.expressions import (
    WRAPPERS,
    Apply,
    Broken,
    Calibrated,
    Constant,
    Kind,
    Node,
    ScoreTable,
    apply,
    tables,
    unwrapped,
)
lazy from troth.auditors.statistics.summaries import (
    CalibrationError,
    Quantile,
    interquartile_figure,
    interquartile_mean,
)


def holm(p_values: list[float]) -> float:
    """The first p-value, adjusted by Holm's step-down method for the whole list."""
    ordered = sorted(p_values)
    return min(1, max((len(ordered) - rank) * p for rank, p in enumerate(ordered) if p <= p_values[0]))


class Evaluator:
    def __init__(self, evidence: Evidence, seed: int | None = None) -> None:
        self.evidence = evidence
        self._seeds = slice(None) if seed is None else slice(seed, seed + 1)
        self._values: dict[Node, float | None] = {}
        self._figures: dict[Node, Figure] = {}
        self._bounds: dict[tuple[Node, IntervalSpec], Bounds] = {}
        self._by_seed: list[Evaluator] = []
        self._withheld: Collection[Node] = ()

    def withhold(self, tests: Collection[Node]) -> None:
        """Let these tests count towards the size of their families, but loosen no other test's threshold."""
        if tests:
            self._withheld = tests
            self._values.clear()
            self._by_seed.clear()

    @property
    def by_seed(self) -> list[Evaluator]:
        """An evaluator for each seed by itself."""
        if not self._by_seed:
            self._by_seed = [type(self)(self.evidence, seed) for seed in range(len(self.evidence.seeds))]
            for evaluator in self._by_seed:
                evaluator.withhold(self._withheld)
        return self._by_seed

    def holds(self, node: Node) -> bool | None:
        value = self.value(node)
        return None if value is None else bool(value)

    def value(self, node: Node) -> float | None:
        """A node's number. A table stands for its mean, and a comparison for 0 or 1."""
        if node not in self._values:
            self._values[node] = self._value(node)
        return self._values[node]

    def choice(self, node: Node) -> str | None:
        if isinstance(node, Calibrated):
            return self.evidence.choice(node)
        assert isinstance(node, Apply)
        values = [self.value(arg) for arg in node.args]
        if None in values:
            return None
        scores = np.array(values) * (1 if node.op == "argmax" else -1)
        return node.labels[int(np.argmax(operators.order(scores, scores.max())))]

    def bounds(self, node: Node, spec: IntervalSpec) -> Bounds:
        node = unwrapped(node)
        if (node, spec) not in self._bounds:
            value = self._known(node)
            found = self.figure(node).bounds(spec.tail, spec.over)
            if found.is_known:
                found = Bounds(min(found.low, value), max(found.high, value), found.basis).within(span(node))
            self._bounds[node, spec] = found if found.is_known else UNKNOWN
        return self._bounds[node, spec]

    def figure(self, node: Node) -> Figure:
        if node not in self._figures:
            self._figures[node] = self._figure(node)
        return self._figures[node]

    def _known(self, node: Node) -> float:
        value = self.value(node)
        assert value is not None, "only bounds and what is built on them can be unknown"
        return value

    def _value(self, node: Node) -> float | None:
        match node:
            case Constant():
                return node.value
            case Calibrated():
                return self.evidence.number(node)
            case ScoreTable():
                return operators.mean(self._cells(node))
            case Broken():
                raise failure(node.message)
        assert isinstance(node, Apply)
        first = node.args[0]
        match node.op:
            case "metric" | "estimate":
                return self.value(first)
            case "low" | "high":
                assert node.interval
                found = self.bounds(first, node.interval)
                return None if not found.is_known else found.low if node.op == "low" else found.high
            case "p":
                return self._p_value(node)
            case "holm":
                p_value = self.value(first)
                return None if p_value is None else holm([p_value, *map(self._sibling_p_value, node.args[1:])])
            case "seeds":
                return _count([evaluator.value(first) for evaluator in self.by_seed])
            case "ece":
                return self._calibration_error(node).signed.value
            case "mean" | "quantile" | "iqm" | "sd" | "least" | "greatest":
                return self._summary(node, self._cells(first))
        # Every operand is worked out, so that failed evidence cannot hide behind a short circuit.
        values = [self.value(arg) for arg in node.args]
        if node.op == "count":
            return _count(values)
        if None in values:
            deciding = {"and": 0.0, "or": 1.0}.get(node.op)
            return deciding if deciding in values else None
        return float(operators.operate(node, [np.array(value, dtype=np.float64) for value in values]))

    def _summary(self, node: Apply, values: Array) -> float | None:
        match node.op:
            case "mean":
                return operators.mean(values)
            case "quantile":
                return float(np.quantile(values, self._known(node.args[1])))
            case "iqm":
                return interquartile_mean(values)
            case "sd":
                return float(np.std(values, ddof=1)) if values.size > 1 else None
        return float(values.min() if node.op == "least" else values.max())

    def _cells(self, node: Node) -> Array:
        """A node worked out score by score."""
        if isinstance(node, ScoreTable):
            return self.evidence.table(node)[0][self._seeds]
        if node.kind is Kind.FIXED:
            return np.array(self._known(node))
        assert isinstance(node, Apply)
        values = [self._cells(arg) for arg in node.args]
        return values[0] if node.op in WRAPPERS else operators.operate(node, values)

    def _scores(self, node: Node) -> Scores:
        items = next(filter(None, (self.evidence.table(table)[1] for table in tables(node))), None)
        return Scores(self._cells(node), items, span(node))

    def _calibration_error(self, node: Apply) -> CalibrationError:
        confidence, scores = self._cells(node.args[0]), self._scores(node.args[1])
        for arg, values in zip(node.args, (confidence, scores.values), strict=False):
            if values.min() < 0 or values.max() > 1:
                raise failure(f"{arg} goes outside 0 to 1, so its calibration error has no meaning.", str(node))
        return CalibrationError(confidence, scores, int(self._known(node.args[2])))

    def _figure(self, node: Node) -> Figure:
        if node.kind is Kind.FIXED:
            return Linear(self._known(node))
        if not isinstance(node, Apply):
            return mean_of(self._scores(node))
        first = node.args[0]
        match node.op:
            case "metric" | "estimate":
                return self.figure(first)
            case "mean":
                return mean_of(self._scores(first))
            case "quantile" | "iqm":
                scores = self._scores(first)
                return interquartile_figure(scores) if node.op == "iqm" else Quantile(scores, self._known(node.args[1]))
            case "ece":
                return self._calibration_error(node)
        return calculate(node.op, [self.figure(arg) for arg in node.args])

    def _p_value(self, node: Apply) -> float | None:
        claim, spec = node.args[0], node.interval
        assert isinstance(claim, Apply) and spec
        excess = apply("-", *claim.args)
        if not self.bounds(excess, spec).is_known:
            return None
        figure = self.figure(excess)
        if claim.op == "!=":
            return 2 * min(figure.p_value(sign, spec.over) for sign in (1, -1))
        return figure.p_value(1 if claim.op[0] == ">" else -1, spec.over)

    def _sibling_p_value(self, test: Node) -> float:
        """Another test of the family. If it has no sound p-value, it is taken as the least helpful one."""
        try:
            value = None if test in self._withheld else self.value(test)
        except EvidenceError:
            return 1
        return 1 if value is None else value


def _count(truths: list[float | None]) -> float | None:
    return None if None in truths else float(truths.count(1))
