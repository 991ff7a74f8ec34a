"""Where an unfinished study stands, and whose move it is."""

from collections.abc import Iterable
from dataclasses import replace

from troth.auditors.authorship import is_all_frozen
from troth.auditors.caveats import caveats
from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress
from troth.auditors.verdicts import deviations
from troth.errors import Exit, Finding, counted, listed
from troth.records.entries import CellDone, Crash
from troth.records.layout import LOG_FILE, REPORT_FOLDER
from troth.study._shared import next_steps
from troth.study._shared.frozen import FrozenStudy
from troth.study.outcome import Outcome
lazy from troth.phases.imports.matching import ImportSummary

_MOST_CELLS_NAMED = 12


def with_imports(outcome: Outcome, summaries: Iterable[ImportSummary], ahead: bool = False) -> Outcome:
    """`ahead` is for readings that are not on record, whose deviations are still to come."""
    if not (summaries := list(summaries)):
        return outcome
    notes = [note for summary in summaries for note in summary.notes()]
    notes += [
        f"It would be a deviation that {found.message}" for each in summaries if ahead for found in each.deviations
    ]
    details = {summary.phase: summary.details() for summary in summaries}
    return replace(
        outcome, notes=tuple(dict.fromkeys([*outcome.notes, *notes])), details={**outcome.details, "imports": details}
    )


def cells_to_run_again(history: StudyHistory, progress: StudyProgress) -> list[str]:
    """The finished cells that no longer count, because the code or the plan changed."""
    if progress.stage == "sealed":
        return []
    plan = history.version.plan
    planned = [cell for phase in plan.phases.values() for cell in plan.cells(phase, progress.seeds)]
    stale = {done.cell for done in history.all(CellDone).values()} - set(progress.done)
    # The walk stops at the first phase with work to do, so it has not seen the frozen code's later cells.
    since = (done.cell for number, done in history.all(CellDone).items() if number > history.version.number)
    stale -= {cell for cell in since if is_all_frozen(plan, cell)} - {task.cell for task in progress.pending}
    return [str(cell) for cell in planned if cell in stale]


def rerun_note(history: StudyHistory, progress: StudyProgress) -> tuple[str, ...]:
    if not (cells := cells_to_run_again(history, progress)):
        return ()
    named = listed(cells, _MOST_CELLS_NAMED)
    return (f"The code or the plan changed, so {counted(len(cells), 'cell')} will run again: {named}.",)


def unfinished(history: StudyHistory, progress: StudyProgress) -> Outcome:
    plan = history.version.plan
    total = len(progress.done) if progress.look else plan.cell_count(progress.seeds)
    done = len(progress.done) + sum(len(account.counted) for account in progress.imports.values())
    total = max(total, done)
    summary = f"{plan.name}: {done:,} of {counted(total, 'cell')} done."
    next_step = "The agent runs `troth run`."
    waiting = progress.stage == "signoff" and progress.terms
    if waiting:
        again = " again, since the code or the results changed" if history.decision(waiting.phase) else ""
        summary += f" Waiting for the PI to sign off {waiting.phase}{again}."
        next_step = "The PI runs `troth approve`, and then the agent runs `troth run` again."
    if awaited := progress.stage == "import" and progress.phase and progress.imports[progress.phase.name]:
        summary += f" Waiting for results in {awaited.spec.source}."
        next_step = next_steps.for_import(progress).step
    declared = deviations(history)
    outcome = Outcome(
        summary,
        status="failed" if progress.violations else "waiting",
        head=history.head,
        compliance="violated" if progress.violations else "deviated" if declared else "clean",
        findings=(*progress.violations, *declared),
        notes=(*map(str, caveats(history, progress.code)), *rerun_note(history, progress)),
        next_step=next_step,
        details={"cells": total, "cells_done": done, "run_again": cells_to_run_again(history, progress)},
        exit_code=Exit.VIOLATED if progress.violations else Exit.WAITING if waiting or awaited else Exit.DONE,
    )
    return with_imports(outcome, progress.imports.values())


def audited_unfinished(study: FrozenStudy, progress: StudyProgress) -> Outcome:
    """What an audit says of a record that is intact as far as it goes."""
    history = study.history
    outcome = unfinished(history, progress)
    outcome = replace(outcome, summary=f"The record is intact, and has no verdict yet. {outcome.summary}")
    last, crashes = history.entries[-1].entry.body, []
    if study.log.torn:
        message = "the last line is torn, as by a crash, which is not tampering. `troth run` repairs it."
        crashes.append(Finding("torn_line", message, f"{LOG_FILE}:{len(history.entries) + 1}"))
    elif study.is_half_reported:
        crashes.append(Finding("crash", "the run stopped while it wrote the report. Run it again.", REPORT_FOLDER))
    elif isinstance(last, Crash):
        crashes.append(Finding("crash", last.message, str(last.cell or "")))
    if crashes and not progress.violations:
        return replace(outcome, status="failed", findings=(*crashes, *outcome.findings), exit_code=Exit.CRASHED)
    return outcome if progress.violations else replace(outcome, exit_code=Exit.WAITING)
