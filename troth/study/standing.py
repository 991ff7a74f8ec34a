"""Where an unfinished study stands, and whose move it is."""

from troth.auditors.case import Case
from troth.auditors.deviations import deviations
from troth.auditors.position import Position, recorded_violations
from troth.contracts.entries import CellDone, Finish, Opening, Snapshot, Start
from troth.errors import Exit, Finding, counted
from troth.ledger.book import stored_name
from troth.study import moves
from troth.study.accounts import with_accounts
from troth.study.frozen import FrozenStudy
from troth.study.outcome import Outcome

_MOST_CELLS_NAMED = 12


def binding_code(study: FrozenStudy) -> str | None:
    """The code that the study ended with, where no other may run now.

    A study that was BLOCKED before any sealed data was opened can be taken up again with other code.
    """
    case, finish = study.case, study.last_word
    if recorded_violations(case) and (start := case.last(Start)):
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
        for path, stored in study.case.load(Snapshot, finish.code).files.items()
        if stored_name(study.source.read(path) or b"", "txt") != stored
    ]


def cells_to_run_again(case: Case, position: Position) -> list[str]:
    """The finished cells that no longer count, because the code or the plan changed."""
    plan = case.version.plan
    planned = [cell for phase in plan.contract.phases for cell in plan.cells(phase, position.seeds)]
    stale = {done.cell for done in case.all(CellDone).values()} - set(position.done)
    return [str(cell) for cell in planned if cell in stale]


def rerun_note(case: Case, position: Position) -> tuple[str, ...]:
    if not (cells := cells_to_run_again(case, position)):
        return ()
    more = f", and {len(cells) - _MOST_CELLS_NAMED} more" if len(cells) > _MOST_CELLS_NAMED else ""
    named = ", ".join(cells[:_MOST_CELLS_NAMED])
    return (f"The code or the plan changed, so {counted(len(cells), 'cell')} will run again: {named}{more}.",)


def unfinished(case: Case, position: Position) -> Outcome:
    plan = case.version.plan
    total = sum(len(plan.cells(phase, position.seeds)) for phase in plan.contract.phases)
    total += len(position.seeds) * plan.imported_conditions
    done = len(position.done) + sum(len(account.counted) for account in position.imports.values())
    summary = f"{plan.contract.name}: {done:,} of {counted(total, 'cell')} done."
    next_step = "The agent runs `troth run`."
    waiting = position.stage == "signoff" and position.terms
    if waiting:
        again = " again, since the code or the results changed" if case.decision(waiting.phase) else ""
        summary += f" Waiting for the PI to sign off {waiting.phase}{again}."
        next_step = "The PI runs `troth approve`, and then the agent runs `troth run` again."
    if awaited := position.stage == "import" and position.phase and position.phase.imports:
        summary += f" Waiting for results in {awaited.source}."
        next_step = moves.for_import(position).step
    declared = deviations(case)
    outcome = Outcome(
        summary,
        status="failed" if position.violations else "waiting",
        head=case.head,
        compliance="violated" if position.violations else "deviated" if declared else "clean",
        findings=(*position.violations, *declared),
        notes=rerun_note(case, position),
        next_step=next_step,
        details={"cells": total, "cells_done": done, "run_again": cells_to_run_again(case, position)},
        exit_code=Exit.VIOLATED if position.violations else Exit.WAITING if waiting or awaited else Exit.DONE,
    )
    return with_accounts(outcome, position.imports.values())
