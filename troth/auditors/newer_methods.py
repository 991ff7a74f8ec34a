"""What today's methods would make of a record that names older ones. That is a note, and never a finding."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from troth.auditors.guards.base import GuardContext, check_cell
from troth.auditors.progress import StudyProgress
from troth.auditors.recompute import Recomputation
from troth.auditors.verdicts import analyse_study, deviations
from troth.errors import Finding, counted
from troth.records.cells import Cell
from troth.records.entries import Opening
from troth.records.evidence import CellEvidence
from troth.records.fields import Settings
from troth.records.plan import Unit
from troth.registry import GUARDS, METHODS, SCORERS, Registry, name_of


def notes_on_newer_methods(audit: Recomputation, progress: StudyProgress, verdicts: Mapping[str, str]) -> Iterator[str]:
    try:
        yield from _on_cells(audit, progress, verdicts)
        yield from _on_conduct(audit)
    except Exception as error:  # the record never named these methods, so no failure of theirs is its fault
        yield f"Today's methods could not be tried on this record ({error!s:.200})."


def _on_conduct(audit: Recomputation) -> Iterator[str]:
    plan, history = audit.plan, audit.history
    if (search := _newest(plan.methods.sealed_answers)) != plan.methods.sealed_answers:
        for opening in history.all(Opening).values():
            if (data := audit.data.get(opening.data)) and data.digest == opening.digest:
                check = METHODS.load(search)(plan, opening.data, audit.data, history.code(opening.code))
                if bool(check.findings) != bool(opening.check.findings):
                    says = f"would object, at {check.findings[0]}" if check.findings else "would not have objected."
                    yield f"{_since(METHODS, plan.methods.sealed_answers)} {says}"
    if (finder := _newest(plan.methods.deviations)) != plan.methods.deviations:
        known = {(found.code, found.where) for found in deviations(history)}
        for found in METHODS.load(finder)(history):
            if (found.code, found.where) not in known:
                yield f"{_since(METHODS, plan.methods.deviations)} would report a deviation, at {found}"


def _on_cells(audit: Recomputation, progress: StudyProgress, verdicts: Mapping[str, str]) -> Iterator[str]:
    plan, history = audit.plan, audit.history
    scorers, guards = _newer(SCORERS, plan.scores, audit.scorers), _newer(GUARDS, plan.guards, audit.guards)
    rescored: dict[Cell, CellEvidence] = {}
    moved, objections, acquittals = Counter[str](), dict[str, Finding](), set[str]()
    for task, done in progress.done.values() if scorers or guards else ():
        evidence = history.evidence(done)
        if (transcript := audit.transcript(evidence)) is None:
            continue
        columns = dict(evidence.columns)
        scorings = audit.auditors[task.cell.phase].scorings(task, transcript, audit.data) if evidence.answers else {}
        for column, scoring in scorings.items():
            if (score := scoring.score) in scorers:
                columns[column] = scoring.by(scorers[score])
                moved[score] += sum(
                    old != new for old, new in zip(evidence.columns[column], columns[column], strict=True)
                )
        rescored[task.cell] = evidence.model_copy(update={"columns": columns})
        context = GuardContext(plan, evidence, transcript, audit.data, task.state, code=audit.code(task.code))
        for name, check in check_cell(guards, context).items():
            if check.findings and not evidence.checks[name].findings:
                objections.setdefault(name, check.findings[0])
            elif evidence.checks[name].findings and not check.findings:
                acquittals.add(name)

    for name, count in (+moved).items():
        yield f"{_since(SCORERS, plan.scores[name].method)} gives {counted(count, 'answer')} another {name}."
    for name, finding in objections.items():
        yield f"{_since(GUARDS, plan.guards[name].method)} would object, at {finding}"
    for name in sorted(acquittals):
        yield f"{_since(GUARDS, plan.guards[name].method)} would not have objected."
    intervals = _newest(plan.methods.intervals)
    if verdicts and (+moved or intervals != plan.methods.intervals):
        methods = plan.methods.model_copy(update={"intervals": intervals})
        # Only the verdicts are wanted, and a study's figures can be many more.
        rules_alone = plan.analysis.model_copy(update={"metrics": {}, "exploratory": {}, "surfaces": {}})
        today = plan.model_copy(update={"methods": methods, "analysis": rules_alone})
        analysis = analyse_study(history, replace(history.version, plan=today), progress, rescored)
        for name, result in analysis.hypotheses.items():
            if result.verdict != (frozen := verdicts[name]):
                yield f"Today's methods would make {name} {result.verdict}. Its verdict stays {frozen}, as frozen."


def _newer[S: Settings](
    registry: Registry[type[S]], units: Mapping[str, Unit], recomputed: Collection[str]
) -> dict[str, S]:
    """A newer version reads the settings of each older one."""
    newest = {name: registry.newest(name_of(units[name].method)) for name in recomputed if not units[name].plugin}
    return {
        name: units[name].read(registry.load(new)) for name, new in newest.items() if new and new != units[name].method
    }


def _newest(method: str) -> str:
    return METHODS.newest(name_of(method)) or method


def _since(registry: Registry[Any], method: str) -> str:
    return f"The study was frozen with {method}. Today's {registry.newest(name_of(method))}"
