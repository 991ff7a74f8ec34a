"""Work out nodes on the evidence, as `seeds_and_items/2` does. None is unknown, and evidence that fails raises."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

import numpy as np

from troth.auditors.statistics import operators
from troth.auditors.statistics.evidence import Evidence, UndefinedError, failure
from troth.auditors.statistics.figures import UNKNOWN, Bounds, Figure, Linear, mean_of, weighted_sum
from troth.auditors.statistics.margins import RangeAndSkewMethod
from troth.auditors.statistics.ranges import span
from troth.auditors.statistics.sampling import Array, IntervalMethod, Scores
from troth.records.analysis import IntervalSpec
from troth.records.expressions import (
    SUMMARIES,
    WRAPPERS,
    Apply,
    Broken,
    Calibrated,
    Constant,
    Kind,
    Node,
    ScoreTable,
    tables,
    unwrapped,
)
from troth.registry import METHODS
lazy from troth.auditors.statistics import summaries
lazy from troth.auditors.statistics.p_values import holm_p_value, p_value
lazy from troth.auditors.statistics.smooth import calculate

if TYPE_CHECKING:  # a record's class would load a lazy import
    from troth.auditors.statistics.boundaries import Look


_DECIDING = {"and": 0.0, "or": 1.0}


class Correction(NamedTuple):
    """What shares the chance of a false result: several hypotheses, and several looks at the data."""

    hypotheses: int = 1
    look: Look | None = None

    def tail(self, whole: float) -> float:
        return self.look.tail(whole / self.hypotheses) if self.look else whole / self.hypotheses

    def p_value(self, plain: float) -> float:
        return self.hypotheses * (self.look.p_value(plain) if self.look else plain)


class Evaluator:
    interval_method: ClassVar[type[IntervalMethod]] = RangeAndSkewMethod
    refutes_on_weak_evidence: ClassVar[bool] = False

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.seeds = slice(None)
        self.correction = Correction(look=evidence.look and METHODS.load(evidence.look.method)(*evidence.look[1:]))
        self.bounds_are: Literal["found", "estimates", "unknown"] = "found"
        """The last two show what a rule would give with endless evidence, and with none."""
        self.withheld: Collection[Node] = ()
        """Tests that count towards the size of their families, but loosen no other test's threshold."""
        self._values: dict[Node, float | None] = {}
        self._figures: dict[Node, Figure] = {}
        self._bounds: dict[tuple[Node, IntervalSpec, Correction], Bounds] = {}
        self._by_seed: list[Evaluator] = []

    def but(self, **settings: object) -> Self:
        """The same evidence and figures, with another `correction`, `bounds_are` or `withheld`."""
        other = copy(self)
        vars(other).update(settings, _values={}, _by_seed=[])
        return other

    @property
    def by_seed(self) -> list[Evaluator]:
        """An evaluator for each seed by itself."""
        if not self._by_seed:
            seeds = range(len(self.evidence.seeds))
            self._by_seed = [self.but(seeds=slice(seed, seed + 1), _figures={}, _bounds={}) for seed in seeds]
        return self._by_seed

    def holds(self, node: Node) -> bool | None:
        value = self.value(node)
        return None if value is None else bool(value)

    def value(self, node: Node) -> float | None:
        """A node's number. A table stands for its mean, and a comparison for 0 or 1."""
        if node not in self._values:
            self._values[node] = self._value(node)
        return self._values[node]

    def known(self, node: Node) -> float:
        value = self.value(node)
        assert value is not None, "what can be unknown is asked for by `value`"
        return value

    def require_sound(self, rules: Iterable[Node]) -> None:
        """Raises if any rule's evidence fails, or if a rule that is reached has no value."""
        is_decided = False
        for rule in rules:
            try:
                is_decided |= self.value(rule) != 0
            except UndefinedError:
                if not is_decided:
                    raise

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
        if (key := (node, spec, self.correction)) not in self._bounds:
            if (value := self.value(node)) is None:
                return UNKNOWN
            found = self.figure(node).bounds(self.correction.tail(spec.tail), self.interval_method(spec.over))
            if found.is_known:
                found = Bounds(min(found.low, value), max(found.high, value), found.basis).within(span(node))
            self._bounds[key] = found if found.is_known else UNKNOWN
        return self._bounds[key]

    def figure(self, node: Node) -> Figure:
        if node not in self._figures:
            self._figures[node] = self._figure(node)
        return self._figures[node]

    def _value(self, node: Node) -> float | None:
        match node:
            case Constant():
                return node.value
            case Calibrated():
                return self.evidence.number(node)
            case ScoreTable():
                return operators.mean(self.cells(node))
            case Broken():
                raise failure(node.message)
        assert isinstance(node, Apply)
        first = node.args[0]
        match node.op:
            case "metric" | "estimate":
                return self.value(first)
            case "low" | "high" | "p" if self.bounds_are == "unknown":
                return None
            case "low" | "high" if self.bounds_are == "estimates":
                return self.value(first)
            case "low" | "high":
                assert node.interval
                found = self.bounds(first, node.interval)
                return None if not found.is_known else found.low if node.op == "low" else found.high
            case "p":
                return p_value(self, node)
            case "holm":
                return holm_p_value(self, node)
            case "seeds":
                return _count([evaluator.value(first) for evaluator in self.by_seed])
            case "mean":
                return operators.mean(self.cells(first))
        if node.op in (*SUMMARIES, "sd", "least", "greatest"):
            return summaries.summary_value(self, node)
        values = self.operands(node)
        if node.op == "count":
            return _count(values)
        if None in values:
            return deciding if (deciding := _DECIDING.get(node.op)) is not None and deciding in values else None
        return float(operators.operate(node, [np.array(value, dtype=np.float64) for value in values]))

    def operands(self, node: Apply) -> list[float | None]:
        """All are worked out, so that failed evidence cannot hide. But `false and undefined` is false."""
        values: list[float | None] = []
        undefined = None
        for arg in node.args:
            try:
                values.append(self.value(arg))
            except UndefinedError as error:
                undefined = undefined or error
        if undefined and not (node.op in _DECIDING and _DECIDING[node.op] in values):
            raise undefined
        return values

    def cells(self, node: Node) -> Array:
        """A node worked out score by score."""
        if isinstance(node, ScoreTable):
            return self.evidence.table(node)[0][self.seeds]
        if node.kind is Kind.FIXED:
            return np.array(self.known(node))
        assert isinstance(node, Apply)
        values = [self.cells(arg) for arg in node.args]
        return values[0] if node.op in WRAPPERS else operators.operate(node, values)

    def scores(self, node: Node) -> Scores:
        items = next(filter(None, (self.evidence.table(table)[1] for table in tables(node))), None)
        return Scores(self.cells(node), items, span(node))

    def _figure(self, node: Node) -> Figure:
        if node.kind is Kind.FIXED:
            return Linear(self.known(node))
        if not isinstance(node, Apply):
            return mean_of(self.scores(node))
        if node.op in WRAPPERS:
            return self.figure(node.args[0])
        if node.op in SUMMARIES:
            return mean_of(self.scores(node.args[0])) if node.op == "mean" else self.summary(node)
        operands = [self.figure(arg) for arg in node.args]
        return weighted_sum(node.op, operands) or self.arithmetic(node.op, operands)

    def summary(self, node: Apply) -> Figure:
        return summaries.summary_figure(self, node)

    def arithmetic(self, op: str, operands: Sequence[Figure]) -> Figure:
        return calculate(op, operands)


def _count(truths: list[float | None]) -> float | None:
    return None if None in truths else float(truths.count(1))
