"""Where an unfinished study stands, and whose move it is."""

from troth.auditors.deviations import deviations
from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress, recorded_violations
from troth.errors import Exit, Finding, counted
from troth.ledger.writer import stored_name
from troth.records.entries import CellDone, Finish, Opening, Snapshot, Start
from troth.study._shared import next_steps
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.import_notes import with_accounts
from troth.study.outcome import Outcome

_MOST_CELLS_NAMED = 12


def binding_code(study: FrozenStudy) -> str | None:
    """The code that the study ended with, where no other may run now.

    A study that was BLOCKED before any sealed data was opened can be taken up again with other code.
    """
    history, finish = study.history, study.latest_finish
    if recorded_violations(history) and (start := history.last(Start)):
        return start.code
    if finish is None:
        return None
    may_resume = set(study.record(finish).verdicts.values()) == {"BLOCKED"} and not study.at_last_finish.all(Opening)
    return None if may_resume else finish.code


def edited_since_finish(study: FrozenStudy, finish: Finish) -> list[Finding]:
    """Whoever reads subject.py beside a report takes it for the code that ran. After a violation, it may be mended."""
    if study.record(finish).status != "complete":
        return []
    return [
        Finding("code", f"this is not the code that the finished study ran, which is ledger/evidence/{stored}.", path)
        for path, stored in study.history.load(Snapshot, finish.code).files.items()
        if stored_name(study.source.read(path) or b"", "txt") != stored
    ]


def cells_to_run_again(history: StudyHistory, progress: StudyProgress) -> list[str]:
    """The finished cells that no longer count, because the code or the plan changed."""
    plan = history.version.plan
    planned = [cell for phase in plan.contract.phases for cell in plan.cells(phase, progress.seeds)]
    stale = {done.cell for done in history.all(CellDone).values()} - set(progress.done)
    return [str(cell) for cell in planned if cell in stale]


def rerun_note(history: StudyHistory, progress: StudyProgress) -> tuple[str, ...]:
    if not (cells := cells_to_run_again(history, progress)):
        return ()
    more = f", and {len(cells) - _MOST_CELLS_NAMED} more" if len(cells) > _MOST_CELLS_NAMED else ""
    named = ", ".join(cells[:_MOST_CELLS_NAMED])
    return (f"The code or the plan changed, so {counted(len(cells), 'cell')} will run again: {named}{more}.",)


def unfinished(history: StudyHistory, progress: StudyProgress) -> Outcome:
    plan = history.version.plan
    total = sum(len(plan.cells(phase, progress.seeds)) for phase in plan.contract.phases)
    total += len(progress.seeds) * plan.imported_conditions
    done = len(progress.done) + sum(len(account.counted) for account in progress.imports.values())
    summary = f"{plan.contract.name}: {done:,} of {counted(total, 'cell')} done."
    next_step = "The agent runs `troth run`."
    waiting = progress.stage == "signoff" and progress.terms
    if waiting:
        again = " again, since the code or the results changed" if history.decision(waiting.phase) else ""
        summary += f" Waiting for the PI to sign off {waiting.phase}{again}."
        next_step = "The PI runs `troth approve`, and then the agent runs `troth run` again."
    if awaited := progress.stage == "import" and progress.phase and progress.phase.imports:
        summary += f" Waiting for results in {awaited.source}."
        next_step = next_steps.for_import(progress).step
    declared = deviations(history)
    outcome = Outcome(
        summary,
        status="failed" if progress.violations else "waiting",
        head=history.head,
        compliance="violated" if progress.violations else "deviated" if declared else "clean",
        findings=(*progress.violations, *declared),
        notes=rerun_note(history, progress),
        next_step=next_step,
        details={"cells": total, "cells_done": done, "run_again": cells_to_run_again(history, progress)},
        exit_code=Exit.VIOLATED if progress.violations else Exit.WAITING if waiting or awaited else Exit.DONE,
    )
    return with_accounts(outcome, progress.imports.values())
