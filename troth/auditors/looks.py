"""Registered early stopping. The run and the audit both take the looks here."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from troth.auditors.parts import rows_in
from troth.auditors.progress import PlanWalker, Stage, StudyProgress
from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import EvidenceError
from troth.auditors.statistics.program import Decision
from troth.auditors.statistics.verdicts import Judge, prepare
from troth.records.expressions import Apply, walk
from troth.records.plan import PLACE, Plan
from troth.records.results import BLOCKED, REFUTE, HypothesisResult, LookTaken, Observations, TableKey

# A later seed or item can change these for certain, and no boundary allows for that.
_OF_ALL_THE_SCORES = ("seeds", "least", "greatest")


def take_looks(walker: PlanWalker) -> Stage | None:
    """Walk the last phases, look by look, until one decides every hypothesis or there is no more."""
    plan, progress, looks = walker.plan, walker.progress, walker.plan.looks
    assert looks
    seeds = progress.seeds
    for number, share in enumerate(looks.shares, 1):
        is_over_seeds = looks.over == "seeds"
        so_far = seeds[: round(share * len(seeds))] if is_over_seeds else seeds
        for name in looks.phases if is_over_seeds else [looks.phases[number - 1]]:
            progress.phase = plan.phases[name]
            if stage := walker.cells(progress.phase, so_far):
                return stage
        progress.seeds, progress.look = so_far, LookTaken(looks.method, looks.shares, number)
        if share == 1 or _is_decisive(plan, walker.observations(), progress):
            break
        progress.seeds, progress.look = seeds, None
    return None


def _is_decisive(plan: Plan, seen: Observations, progress: StudyProgress) -> bool:
    program, evaluator = prepare(plan, seen)
    results = Judge(program, evaluator).results({name: (BLOCKED, why) for name, why in progress.blocked.items()})
    open_questions = (name for name in results if name not in progress.blocked)
    return all(_is_settled(program.hypotheses[name], results[name], evaluator) for name in open_questions)


def _is_settled(decision: Decision, result: HypothesisResult, evaluator: Evaluator) -> bool:
    """A lesser label may yet give way to the first. And a rule on bare means has no boundary to hold it."""
    if not (result.rules and result.rules[-1].holds and result.rules[-1].label == result.verdict):
        return False
    rule = decision.rules[len(result.rules) - 1 - bool(decision.gate)]
    read = walk(*(tried.node for tried in (decision.gate, *decision.rules) if tried))
    if any(isinstance(node, Apply) and node.op in _OF_ALL_THE_SCORES for node in read):
        return False
    try:
        needs_evidence = not evaluator.but(bounds_are="unknown").holds(rule.node)
        would_last = bool(evaluator.but(bounds_are="estimates").holds(rule.node))
    except EvidenceError:
        return False
    return needs_evidence and would_last and (rule.label == REFUTE or decision.passes_with(rule.label))


def with_parts_joined(plan: Plan, seen: Observations) -> Observations:
    """One table over all of a data set's items for each that was scored in parts. Items with no score yet are NaN."""
    assert plan.looks
    whole = plan.phases[plan.looks.phases[0]]
    tables = {key: table for key, table in seen.tables.items() if key.phase not in plan.looks.phases}
    if seen.look is None:  # the study ended between two looks
        return replace(seen, tables=tables)
    places = list(map(int, seen.labels[str(whole.items)][PLACE]))
    parts = {name: plan.phases[name].part for name in plan.looks.phases[: seen.look.number]}
    rows = {name: rows_in(part, places) for name, part in parts.items() if part}
    for key in (key for key in seen.tables if key.phase == whole.name):
        tables[key] = np.full((len(seen.seeds), len(places)), np.nan)
        for name, kept in rows.items():
            found = seen.tables.get(TableKey(name, key.condition, key.column))
            if found is not None and found.shape[1] == len(kept):
                tables[key][:, kept] = found
    scored = np.isin(np.arange(len(places)), np.concatenate(list(rows.values())))
    return replace(seen, tables=tables, scored={str(whole.items): scored})


def look_notes(plan: Plan, seen: Observations) -> Iterator[str]:
    assert plan.looks and seen.look
    number, looks = seen.look.number, len(seen.look.shares)
    widened = "Its intervals are widened to O'Brien and Fleming's boundary."
    if number == looks:
        yield f"The study ran to the last of its {looks} registered looks. {widened}"
        return
    used, planned = len(seen.seeds), len(plan.seeds)
    for scored in seen.scored.values():
        used, planned = int(scored.sum()), len(scored)
    yield (
        f"The study stopped early, as registered, at look {number} of {looks}: after {used:,} of {planned:,} "
        f"{plan.looks.over}. {widened} An estimate that stops a study tends to be a little too far out."
    )
