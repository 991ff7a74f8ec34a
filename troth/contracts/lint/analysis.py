"""Checks on metrics, rules, gates and calibrated values."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from troth.auditors.statistics.ranges import form, span
from troth.contracts.expressions.analysis import CompiledAnalysis, CompiledHypothesis
from troth.contracts.expressions.compiler import ExpressionSource
from troth.contracts.expressions.solver import Claim, possible
from troth.errors import no_such
from troth.records.expressions import (
    COMPARISONS,
    LOGIC,
    Apply,
    Broken,
    Calibrated,
    Kind,
    Node,
    ScoreTable,
    tables,
    walk,
)
from troth.records.fields import Location, Problem
from troth.records.plan import Plan
from troth.records.results import BLOCKED, INCONCLUSIVE, INVALID

_TROTHS_VERDICTS = {
    BLOCKED: "Write what must hold under `gate:`.",
    INVALID: "It is given when a guard or the evidence fails. Choose another label.",
}


class Slice(NamedTuple):
    """A value that an expression expects to find in a field of the data."""

    location: Location
    data: str
    field: str
    value: str


def lint_analysis(program: CompiledAnalysis) -> Iterator[Problem]:
    """The rest of the plan may hold broken references of its own."""
    plan = program.plan
    problems = [*program.problems, *_conclusions(program)]
    for source, node in program.nodes():
        problems += [Problem(source.location, message) for message in _reads(plan, source, node)]
    problems += _dead_expressions(program)
    faulty = {problem.location for problem in problems if not problem.advice}
    for decision in program.hypotheses.values():
        problems += _labels(decision)
        rules = [*filter(None, [decision.gate]), *decision.rules]
        if not any(rule.source.location in faulty or isinstance(rule.node, Broken) for rule in rules):
            problems += _reach(decision)
    yield from dict.fromkeys(problems)


def surface_fields(program: CompiledAnalysis) -> Iterator[Slice]:
    """The fields along a surface's sides. The value is "numbers" where `supported` needs them."""
    for surface in program.surfaces.values():
        for source, node in surface.nodes:
            for table in tables(node):
                for name, _, _ in table.filters if table.data else ():
                    if name in (surface.spec.rows, *surface.spec.columns):
                        yield Slice(
                            source.location, str(table.data), name, "numbers" * (name in surface.spec.supported)
                        )


def slices(program: CompiledAnalysis) -> list[Slice]:
    """Each value that is sliced by, at the first place that names it. A `by:` names none."""
    found: dict[tuple[str, str, str], Location] = {}
    for location, data, table in program.sliced_tables():
        for name, values, _ in table.filters:
            for value in values:
                found.setdefault((data, name, value), location)
    return [Slice(location, *rest) for rest, location in found.items()]


def _reads(plan: Plan, source: ExpressionSource, node: Node) -> Iterator[str]:
    """What a gate or a calibration reads too early, or must not read at all."""
    if source.phase is None:
        return
    earlier = {phase.name for phase in plan.before(source.phase)}
    is_calibration = source.role == "calibrated"
    for part in walk(node.definition if isinstance(node, Calibrated) else node):
        if isinstance(part, Calibrated) and part.phase not in (*earlier, source.phase):
            yield f'"{part}" is calibrated later, in "{part.phase}". Move this phase after it.'
        if isinstance(part, ScoreTable):
            phase = plan.phases[part.phase]
            if is_calibration and plan.is_sealed(phase):
                yield f'{part} comes from the sealed data "{phase.data}". Calibrate on open data.'
            elif part.phase not in earlier:
                yield f'{part} is filled later, in "{part.phase}". Move this phase after it.'


def _dead_expressions(program: CompiledAnalysis) -> Iterator[Problem]:
    """Expressions whose outcome no data can change. A fault in a metric is not repeated where it is used."""
    seen: set[Node] = set()
    reported: set[Node] = set()
    for source, root in program.nodes():
        node = root.definition if isinstance(root, Calibrated) else root
        faults = [fault for part in walk(node) if part not in seen for fault in _dead_parts(part)]
        if source.metric and not faults and node.kind is not Kind.FIXED and not form(node).weights:
            faults.append(f"this is always {float(form(node).constant):g}, whatever the scores. Check its terms.")
        if source.metric:
            seen.update(walk(node))
        if node.kind is Kind.TRUTH and not faults:
            faults += _never(node)
            parts = [] if faults else _comparisons(node)
            yield from (Problem(source.location, fault, advice=True) for part in parts for fault in _never(part))
        yield from (Problem(source.location, fault) for fault in faults[:1])
        if not faults and len(program.plan.seeds) == 1:
            for part in islice(filter(_needs_seeds, walk(node)), 1):
                if part not in reported:
                    message = (
                        f"{part} can never be known: it has one seed and no items. Add seeds, or compare the .mean."
                    )
                    yield Problem(source.location, message, missing=("seeds",))
                reported |= {part} if source.metric else set()


def _needs_seeds(node: Node) -> bool:
    return isinstance(node, Apply) and node.op in ("low", "high", "p") and not any(table.data for table in tables(node))


def _dead_parts(node: Node) -> Iterator[str]:
    if isinstance(node, Apply) and node.op not in LOGIC:
        yield from (fault for arg in node.args if arg.kind is Kind.TRUTH for fault in _never(arg))


def _comparisons(node: Node) -> list[Node]:
    if isinstance(node, Apply) and node.op in LOGIC:
        return [part for arg in node.args for part in _comparisons(arg)]
    return [node]


def _never(claim: Node) -> Iterator[str]:
    for outcome, verb in ((True, "pass"), (False, "fail")):
        if not possible((claim, outcome)):
            yield f"`{claim}` can never {verb}: {_why(claim, outcome)}"


def _why(claim: Node, outcome: bool) -> str:
    if not (isinstance(claim, Apply) and claim.op in COMPARISONS):
        stuck = [part for part in _comparisons(claim) if not (possible((part, True)) and possible((part, False)))]
        if stuck:
            return _why(stuck[0], outcome)
        return f"its parts {'exclude each other' if outcome else 'cover every case'}. Check each threshold."
    ranges = [(arg, span(arg)) for arg in claim.args if arg.kind is not Kind.FIXED or form(arg).weights]
    facts = [
        f"{arg} is always {low:g}" if low == high else f"{arg} lies in [{low:g}, {high:g}]"
        for arg, (low, high) in ranges
    ]
    if any(isinstance(node, Apply) and node.op in ("low", "high") for node in walk(claim)):
        facts.append("an interval has some width and holds its mean")
    return f"{', and '.join(facts) or 'it reads no scores'}. Change the comparison."


def _labels(decision: CompiledHypothesis) -> Iterator[Problem]:
    places = [(rule.source.location, rule.label) for rule in decision.rules]
    for at, label in [*places, ((*decision.location, "otherwise"), decision.otherwise)]:
        if advice := _TROTHS_VERDICTS.get(label.strip().upper()):
            yield Problem(at, f"{label} is one of Troth's own verdicts. {advice}")


def _reach(decision: CompiledHypothesis) -> Iterator[Problem]:
    before: list[Claim] = [(decision.gate.node, True)] if decision.gate else []
    reachable, advice = set(), []
    for rule in decision.rules:
        if possible(*before, (rule.node, True)):
            reachable.add(rule.label)
        else:
            cause = "the gate or an earlier rule" if decision.gate else "an earlier rule"
            message = f"`{rule.source.expression}` can never be reached: {cause} always decides first. Check the order."
            advice.append(Problem(rule.source.location, message, advice=True))
        before.append((rule.node, False))
    if possible(*before):
        reachable.add(decision.otherwise)
    if len(reachable) == 1:
        message = (
            f"the rules give {reachable.pop()} whatever the scores, so they can never fail. Change a rule or label."
        )
        yield Problem(decision.location, message)
    yield from advice


def _conclusions(program: CompiledAnalysis) -> Iterator[Problem]:
    for index, conclusion in enumerate(program.spec.conclusions):
        for name, verdicts in conclusion.when.items():
            at = ("conclusions", index, "when", name)
            if name not in program.hypotheses:
                yield Problem(at, no_such("hypothesis", name, program.hypotheses), missing=("hypotheses", name))
                continue
            known = list(dict.fromkeys([*program.hypotheses[name].labels, INCONCLUSIVE, BLOCKED, INVALID]))
            yield from (Problem(at, no_such("verdict", label, known)) for label in verdicts if label not in known)
