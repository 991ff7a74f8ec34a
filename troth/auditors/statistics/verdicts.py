"""Verdicts.

A hypothesis is decided by its own gate and rules alone. All of its evidence must be sound, also that of rules
which are not reached. A rule that is unknown ends the search, since no later rule can know that it failed.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from troth.auditors.authorship import authorship
from troth.auditors.statistics.blind_spots import blind_spots
from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import Evidence, EvidenceError, UndefinedError
from troth.auditors.statistics.metrics import Reporter, rounded
from troth.auditors.statistics.program import Decision, Program, Rule
from troth.errors import Finding
from troth.records.expressions import Apply, Calibrated, Kind, Node, tables_in, walk
from troth.records.plan import Plan
from troth.records.results import (
    BLOCKED,
    INCONCLUSIVE,
    INVALID,
    REFUTE,
    Analysis,
    HypothesisResult,
    Observations,
    RuleResult,
    SurfaceResult,
)
from troth.registry import METHODS
lazy from troth.auditors.cut_answers import cut_among
lazy from troth.auditors.statistics.multiplicity import chance_note, step_down
lazy from troth.auditors.statistics.surfaces import surface_results


def prepare(plan: Plan, observations: Observations) -> tuple[Program, Evaluator]:
    evidence = Evidence(plan, observations)
    return Program(plan, evidence.rows.values_of), METHODS.load(plan.methods.intervals)(evidence)


def analyse(plan: Plan, observations: Observations, overruled: Mapping[str, tuple[str, str]]) -> Analysis:
    """Every verdict and figure. `overruled` gives the verdict and reason of hypotheses that are already settled."""
    program, evaluator = prepare(plan, observations)
    judge = Judge(program, evaluator)
    results, evaluator = judge.results(overruled), judge.evaluator
    chance = chance_note(program.uncorrected) if len(program.uncorrected) > 1 and not overruled else None
    for name, decision in program.hypotheses.items():
        tables = tables_in(*(rule.node for rule in (decision.gate, *decision.rules) if rule))
        cut = cut_among(plan, evaluator.evidence, tables) if plan.model else None
        wrote = authorship(plan, tables, observations.calibrated)
        results[name] = results[name].model_copy(update={"cut": cut, "authorship": wrote})
    reporter = Reporter(program, evaluator, skip_failures=bool(overruled))
    surfaces: dict[str, SurfaceResult] = {}
    surface_notes: list[str] = []
    if plan.analysis.surfaces:
        surfaces, surface_notes = surface_results(program, evaluator, skip_failures=bool(overruled))
    return Analysis(
        hypotheses=results,
        metrics=reporter.results(program.metrics),
        exploratory=reporter.results(program.exploratory),
        surfaces=surfaces,
        conclusions=tuple(
            conclusion.say
            for conclusion in plan.analysis.conclusions
            if all(results[name].verdict in verdicts for name, verdicts in conclusion.when.items())
        ),
        notes=(*filter(None, [chance]), *reporter.notes, *surface_notes),
        findings=tuple(sorted(judge.findings, key=str)),
    )


def _tests(decisions: Iterable[Decision]) -> set[Node]:
    """The tests, in any family, whose corrected p-values these hypotheses read."""
    nodes = walk(*(rule.node for decision in decisions for rule in decision.rules))
    return {node.args[0] for node in nodes if isinstance(node, Apply) and node.op == "holm"}


class Judge:
    def __init__(self, program: Program, evaluator: Evaluator) -> None:
        self.program, self.evaluator = program, evaluator
        self.findings: set[Finding] = set()
        self._passed: dict[Rule, RuleResult] = {}

    def results(self, overruled: Mapping[str, tuple[str, str]]) -> dict[str, HypothesisResult]:
        hypotheses, corrected = self.program.hypotheses, self.program.plan.analysis.corrected
        stopped = {
            name: HypothesisResult(claim=decision.claim, verdict=overruled[name][0], reason=overruled[name][1])
            if name in overruled
            else self.stopped(decision)
            for name, decision in hypotheses.items()
        }
        live = {name: decision for name, decision in hypotheses.items() if not stopped[name]}
        self.evaluator = self.evaluator.but(withheld=_tests(hypotheses.values()) - _tests(live.values()))
        family = {name: decision for name, decision in live.items() if name in corrected}
        decided = step_down(family, len(corrected), self.decide) if family else {}
        return {name: stopped[name] or decided.get(name) or self.decide(found) for name, found in hypotheses.items()}

    def stopped(self, decision: Decision) -> HypothesisResult | None:
        """The result of a hypothesis whose gate or evidence fails. None where its rules may decide."""
        try:
            if decision.gate:
                gate = self._passed[decision.gate] = tried_rule(decision.gate, self.evaluator)
                if not gate.holds:
                    outcome = "is unknown" if gate.holds is None else "does not hold"
                    reason = f"The gate `{gate.expression}` {outcome}."
                    return HypothesisResult(claim=decision.claim, verdict=BLOCKED, reason=reason, rules=(gate,))
            self.evaluator.require_sound(rule.node for rule in decision.rules)
        except EvidenceError as error:
            return self._invalid(decision, error)
        return None

    def decide(self, decision: Decision, sharing: int = 1) -> HypothesisResult:
        """`sharing` hypotheses share the tail."""
        evaluator = self.evaluator.but(correction=self.evaluator.correction._replace(hypotheses=sharing))
        tried = [self._passed[decision.gate]] if decision.gate else []
        verdict, reason, deciding = decision.otherwise, "No rule holds.", None
        for rule in decision.rules:
            try:
                tried.append(result := tried_rule(rule, evaluator))
            except EvidenceError as error:
                return self._invalid(decision, error)
            if result.holds is None:
                unknown = ", ".join(term for term, value in result.numbers.items() if value is None)
                verdict, reason = INCONCLUSIVE, f"`{result.expression}` is unknown: the evidence gives no {unknown}."
            elif result.holds:
                verdict, reason, deciding = rule.label, f"`{result.expression}` holds.", rule
            if result.holds is not False:
                break
        if (
            verdict == REFUTE
            and not evaluator.refutes_on_weak_evidence
            and _lacks_evidence(decision, deciding, evaluator)
        ):
            verdict = INCONCLUSIVE
            reason += " That is for lack of evidence: the estimates favour the claim, so it is not refuted."
        if sharing > 1:
            reason += f" Its intervals are widened by Holm's correction, for {sharing} hypotheses."
        rules, evidence = [rule.node for rule in decision.rules], evaluator.evidence
        caveat = blind_spots(rules, len(evidence.seeds), evidence.clusters_in)
        return HypothesisResult(claim=decision.claim, verdict=verdict, reason=reason, rules=tuple(tried), caveat=caveat)

    def _invalid(self, decision: Decision, error: EvidenceError) -> HypothesisResult:
        self.findings.update(error.findings)
        return HypothesisResult(claim=decision.claim, verdict=INVALID, reason=f"The evidence failed. {error}")


def _lacks_evidence(decision: Decision, deciding: Rule | None, evaluator: Evaluator) -> bool:
    """Whether a refutation rests only on the width of the intervals, and the estimates would give another label."""
    estimates = evaluator.but(bounds_are="estimates")
    with suppress(UndefinedError):
        if deciding and estimates.holds(deciding.node):
            return False
        label = next((rule.label for rule in decision.rules if estimates.holds(rule.node)), decision.otherwise)
        return label != REFUTE
    return False


def tried_rule(rule: Rule, evaluator: Evaluator) -> RuleResult:
    holds = evaluator.holds(rule.node)
    numbers = {term.text: _term_value(term, evaluator) for term in _terms(rule.node)}
    chosen = (node for node in walk(rule.node) if isinstance(node, Calibrated) and node.kind is Kind.CHOICE)
    numbers |= {
        node.name: name for node in chosen if isinstance(name := evaluator.evidence.calibrated.get(node.name), str)
    }
    return RuleResult(label=rule.label, expression=rule.expression, holds=holds, numbers=numbers)


def shown_value(node: Node, evaluator: Evaluator) -> float | str | None:
    return evaluator.choice(node) if node.kind is Kind.CHOICE else rounded(evaluator.value(node))


def _term_value(node: Node, evaluator: Evaluator) -> float | str | None:
    with suppress(UndefinedError):  # in a part of the rule that could not change its outcome
        return shown_value(node, evaluator)
    return None


def _terms(node: Node) -> Iterator[Node]:
    """The outermost named numbers of an expression, and the numbers behind a count of comparisons."""
    if is_term := bool(node.text) and node.kind.is_number:
        yield node
    if not is_term or (isinstance(node, Apply) and node.op == "count"):
        for child in node.children:
            yield from _terms(child)
