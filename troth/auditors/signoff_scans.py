"""What would be a violation once a sign-off opens its sealed data, as far as can be known before."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

from troth.auditors.guards.base import MOST_FINDINGS, GuardContext, check_sealed_answers
from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress
from troth.errors import Finding
from troth.records.entries import SignoffScope
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import PhasePlan, Plan
from troth.registry import GUARDS


def scan_before_opening(history: StudyHistory, progress: StudyProgress, code: Mapping[str, bytes]) -> list[Finding]:
    """`history.data` must hold the sealed data sets that `progress.terms` names. No finding quotes them."""
    if (terms := progress.terms) is None:
        return []
    plan = history.version.plan
    findings = [found for name in terms.data for found in check_sealed_answers(plan, name, history.data, code).findings]
    # Every seed and condition may say the same.
    foreseen = {(found.code, found.message): found for found in reversed([*_foreseen(history, progress, terms)])}
    return [*findings, *reversed(foreseen.values())][: len(findings) + MOST_FINDINGS]


def _foreseen(history: StudyHistory, progress: StudyProgress, terms: SignoffScope) -> Iterator[Finding]:
    plan = history.version.plan
    # A plug-in's code is not loaded beside the PI's key.
    guards = {name: unit.load(GUARDS) for name, unit in plan.guards.items() if not unit.plugin}
    guards = {name: guard for name, guard in guards.items() if guard.reads}
    for cell, (task, done) in progress.done.items() if guards else ():
        evidence = history.evidence(done)
        if not plan.phases[cell.phase].scores_answers or plan.is_sealed(plan.phases[cell.phase]):
            continue
        recorded = GuardContext(plan, evidence, history.load(Transcript, evidence.transcript), history.data, task.state)
        for phase in (phase for phase in _opened_phases(plan, terms) if cell.condition in phase.conditions):
            unrun = CellEvidence(cell=plan.cell(phase, cell.condition, cell.seed), cache_key=evidence.cache_key)
            coming = GuardContext(plan, unrun, Transcript(), history.data)
            for name in (name for name in plan.guards_of(cell.condition) if name in guards):
                yield from guards[name].foresee(replace(recorded, guard=name), replace(coming, guard=name))


def _opened_phases(plan: Plan, terms: SignoffScope) -> list[PhasePlan]:
    """The scored phases, up to the next sign-off, that can read what this one opens."""
    later = list(plan.phases.values())[len(plan.before(terms.phase)) :]
    reached = takewhile(lambda phase: phase.name == terms.phase or phase.waits_for != "signoff", later)
    return [phase for phase in reached if phase.scores_answers and terms.data.keys() & plan.open_data(phase.name)]
