"""Try a plan's rules on simulated figures, before any data is spent on it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import Evidence, EvidenceError, Rows
from troth.auditors.statistics.margins import half_width
from troth.auditors.statistics.power import (
    POWER,
    Size,
    allowing_for_range,
    expected_components,
    observed_variances,
    planned_size,
)
from troth.auditors.statistics.program import Decision, Program
from troth.auditors.statistics.ranges import form, span
from troth.auditors.statistics.sampling import Components, Part
from troth.auditors.statistics.verdicts import Judge
from troth.records.expressions import (
    ARITHMETIC,
    COMPARISONS,
    INFERENCES,
    LOGIC,
    WRAPPERS,
    Apply,
    Kind,
    Node,
    ScoreTable,
    apply,
    inferences,
    interval_of,
    tables,
    unwrapped,
    walk,
)
from troth.records.plan import Plan
from troth.records.results import BLOCKED, INCONCLUSIVE, INVALID, Observations

_TRIALS = 400
_SHARE_RIGHT = 0.6
_MORE_ITEMS = (1.5, 2, 3, 4, 6, 8, 12, 16, 25, 50, 100)
_MORE_SEEDS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 50)


class _Simulated(Evaluator):
    """Gives the values that were drawn for some nodes, and works out the rest from them."""

    def __init__(self, evidence: Evidence, drawn: Mapping[Node, float | None]) -> None:
        super().__init__(evidence)
        self.drawn = drawn

    def value(self, node: Node) -> float | None:
        if node in self.drawn and (self.bounds_are == "found" or node.kind is Kind.FIGURE):
            return self.drawn[node]
        if self.bounds_are == "estimates" and isinstance(node, Apply) and node.op == "p":
            return float(not self.holds(node.args[0]))
        return super().value(node)


def chance_from_noise(plan: Plan, rule: Node, rows: Rows, counts: Mapping[str, int]) -> float | None:
    """How often a rule on bare means holds if every condition gets 60% right, with errors of its own.

    None for a rule that compares no conditions, or reads anything but means of scores from 0 to 1.
    """
    read, nodes = tables(rule), [node for node in walk(rule) if isinstance(node, Apply)]
    is_plain = all(node.op in (*ARITHMETIC, *COMPARISONS, *LOGIC, *WRAPPERS, "count") for node in nodes)
    are_shares = all(table.data in counts and span(table) == (0, 1) for table in read)
    if not (is_plain and are_shares and len({table.condition for table in read}) > 1):
        return None
    rng, evidence = np.random.default_rng(0), Evidence(plan, Observations(plan.seeds, {}))
    sizes = [round(planned_size(table, 1, rows, counts).units) for table in read]
    passed = 0
    for shares in rng.binomial(sizes, _SHARE_RIGHT, (_TRIALS, len(read))) / sizes:
        with suppress(EvidenceError):
            passed += bool(_Simulated(evidence, dict(zip(read, shares.tolist(), strict=True))).holds(rule))
    return passed / _TRIALS


class Forecast(NamedTuple):
    verdicts: dict[str, float]
    """The chance of each, with the planned seeds and items."""
    decisive: float
    items: int
    """In the largest data set that it reads."""
    enough: list[tuple[int, int]]
    """Seeds and items that would give a decisive verdict 80% of the time, if the plan's do not."""


class Forecaster:
    """Takes the pilot's estimates for the truth, and its spread for that of new seeds and items."""

    def __init__(self, program: Program, pilot: Evaluator, rows: Rows, counts: Mapping[str, int]) -> None:
        self.program, self.plan, self.pilot, self.rows, self.counts = program, program.plan, pilot, rows, counts

    def forecast(self, decision: Decision) -> Forecast | None:
        """None if its rules read something whose spread the pilot cannot give."""
        roots = [rule.node for rule in (decision.gate, *decision.rules) if rule]
        figures = list(dict.fromkeys(figure for root in roots for figure in _figures(root)))
        if not figures or not all(
            figure.kind is Kind.FIGURE and observed_variances(figure, self.pilot) for figure in figures
        ):
            return None
        seeds = len(self.plan.seeds)
        sizes = {figure: planned_size(figure, seeds, self.rows, self.counts) for figure in figures}
        items = max((self.counts[table.data] for table in tables(*figures) if table.data), default=0)

        def chances(seeds: int, factor: float) -> dict[str, float]:
            grown = {node: Size(seeds, size.units * factor, round(size.items * factor)) for node, size in sizes.items()}
            return self._verdicts(decision, roots, grown)

        def first_enough(steps: Iterable[tuple[int, float]]) -> list[tuple[int, int]]:
            found = (step for step in steps if _decisive(chances(*step)) >= POWER)
            return [(count, round(items * factor)) for count, factor in islice(found, 1)]

        planned, enough = chances(seeds, 1), []
        if _decisive(planned) < POWER:
            more_seeds = [count for count in _MORE_SEEDS if count > seeds and len(self.pilot.evidence.seeds) > 1]
            by_items = first_enough((seeds, factor) for factor in _MORE_ITEMS if items)
            by_seeds = first_enough((count, 1) for count in more_seeds)
            enough = by_items + by_seeds or first_enough((count, count / seeds) for count in more_seeds if items)
        return Forecast(planned, _decisive(planned), items, enough)

    def _verdicts(self, decision: Decision, roots: Sequence[Node], sizes: Mapping[Node, Size]) -> dict[str, float]:
        rng, tally = np.random.default_rng(0), Counter[str]()
        inferred = inferences(*roots)
        draws = {figure: self._draws(figure, size, rng) for figure, size in sizes.items()}
        sharing = len(self.plan.analysis.corrected) if self._is_corrected(decision) else 1
        for trial in range(_TRIALS):
            drawn: dict[Node, float | None] = {figure: draw(trial, 0.5)[0] for figure, draw in draws.items()}
            for node in inferred:
                assert node.interval
                tail = node.interval.tail / sharing
                mean, below, above = draws[_subject(node)](trial, tail)
                drawn[node] = _inferred(node, mean, below, above, tail)
            judge = Judge(self.program, _Simulated(self.pilot.evidence, drawn))
            tally[(judge.stopped(decision) or judge.decide(decision)).verdict] += 1
        return {verdict: count / _TRIALS for verdict, count in tally.most_common()}

    def _is_corrected(self, decision: Decision) -> bool:
        return any(self.program.hypotheses[name] is decision for name in self.plan.analysis.corrected)

    def _draws(
        self, figure: Node, size: Size, rng: np.random.Generator
    ) -> Callable[[int, float], tuple[float, float, float]]:
        """For a trial and a tail: an estimate, and its margins below and above."""
        variances, reach = observed_variances(figure, self.pilot), span(figure)
        assert variances
        expected = expected_components(variances, size, interval_of(figure, self.program.interval))
        parts = expected or Components(Part(), Part(), 0)
        means = np.clip(self.pilot.known(figure) + math.sqrt(parts.variance) * rng.normal(size=_TRIALS), *reach)
        seen = [
            part.variance
            * (rng.chisquare(part.freedom, _TRIALS) / part.freedom if part.variance else np.zeros(_TRIALS))
            for part in (parts.seeds, parts.items)
        ]

        def draw(trial: int, tail: float) -> tuple[float, float, float]:
            mean = float(means[trial])
            if tail == 0.5:
                return mean, 0, 0
            seeds, items = (part._replace(variance=float(v[trial])) for part, v in zip(parts[:2], seen, strict=True))
            margin = half_width(Components(seeds, items, parts.noise), tail) if expected else math.inf
            rooms = mean - reach.low, reach.high - mean
            below, above = (allowing_for_range(self.plan, figure, margin, room, size, tail) for room in rooms)
            return mean, below, above

        return draw


def _decisive(verdicts: Mapping[str, float]) -> float:
    return sum(chance for verdict, chance in verdicts.items() if verdict not in (INCONCLUSIVE, BLOCKED, INVALID))


def _subject(inference: Apply) -> Node:
    """The figure whose interval a bound or a p-value comes from."""
    return apply("-", *inference.args[0].children) if inference.op == "p" else unwrapped(inference.args[0])


def _figures(node: Node) -> Iterator[Node]:
    """The outermost figures of a rule. A number with no interval counts too, as one that cannot be simulated."""
    if isinstance(node, Apply) and node.op in INFERENCES:
        yield _subject(node)
    elif node.kind is Kind.FIGURE:
        yield unwrapped(node)
    elif isinstance(node, Apply) and node.op in ("seeds", "sd", "least", "greatest"):
        yield node
    else:
        yield from (figure for child in node.children for figure in _figures(child))


def _inferred(node: Apply, mean: float, below: float, above: float, tail: float) -> float | None:
    if not (0 < below + above < math.inf):
        return None
    if node.op != "p":
        return mean - below if node.op == "low" else mean + above
    claim = node.args[0]
    assert isinstance(claim, Apply)
    chance = float(ndtr(float(ndtri(tail)) * mean / max(below if mean > 0 else above, 1e-300)))
    return 2 * min(chance, 1 - chance) if claim.op == "!=" else chance if claim.op[0] == ">" else 1 - chance


def ceilings(rule: Node, pilot: Evaluator) -> Iterator[tuple[Node, float]]:
    """Each gain that a rule asks for and that even a perfect score could not give, with the most that it could."""
    for claim in (node for node in walk(rule) if isinstance(node, Apply) and node.op in (">", ">=", "<", "<=")):
        gain, wanted = claim.args if claim.op[0] == ">" else claim.args[::-1]
        gain = gain.args[0] if isinstance(gain, Apply) and gain.op in ("low", "high") else gain
        terms = form(gain)
        is_comparison = min(terms.weights.values(), default=0) < 0 < max(terms.weights.values(), default=0)
        if wanted.kind is Kind.FIXED and is_comparison and all(isinstance(part, ScoreTable) for part in terms.weights):
            best = (w * (span(table).high if w > 0 else pilot.known(table)) for table, w in terms.weights.items())
            if (most := float(terms.constant + sum(best))) <= pilot.known(wanted):
                yield claim, most
