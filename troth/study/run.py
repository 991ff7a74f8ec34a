"""`troth run`: go as far as the plan allows, resume where the last run stopped, and write the report at the end."""

from dataclasses import replace
from typing import TYPE_CHECKING

from troth.auditors.position import Position, locate
from troth.contracts.entries import Start
from troth.errors import Exit, Finding, IntegrityError, WorkerError
from troth.ledger.keys import KeySource, PrivateKey, PublicKey, load_public_key
from troth.study.accounts import with_accounts
from troth.study.code import snapshot_name, subject_code
from troth.study.conclude import conclude, with_report
from troth.study.frozen import Signing, signing
from troth.study.outcome import Outcome, PathArgument, Progress, concluded, failure, quietly
from troth.study.reliance import rely
from troth.study.report_check import unsigned_files
from troth.study.standing import binding_code, cells_to_run_again, edited_since_finish, rerun_note, unfinished

if TYPE_CHECKING:
    from distributed import Client


def run(
    study: PathArgument = ".",
    *,
    key: KeySource | PrivateKey,
    trust: KeySource | PublicKey | None = None,
    jobs: int | None = None,
    cluster: "str | Client | None" = None,
    progress: Progress = quietly,
) -> Outcome:
    """Run with the runner's key, `jobs` cells at a time. With `trust`, only a plan that this PI froze is run.

    `cluster` is the address of a dask scheduler, or a Client, whose workers then run the cells.
    """
    with signing(study, key, "runner", "run") as held:
        if trust is not None:
            held.require_trust(load_public_key(trust))
        held.require_intact()
        held.load_data()
        if held.book.torn:
            progress("The log's last line was torn by a crash. Taking it off, and keeping it as evidence.")
            held.book.repair()
        if ended := binding_code(held):
            return _report_again(held, ended)
        case, code = held.case, subject_code(held.folder, held.case.version.plan)
        snapshot = snapshot_name(code)
        if waiting := rely(held):
            return replace(unfinished(case, locate(case, snapshot)), next_step=waiting, exit_code=Exit.WAITING)
        if (finish := held.last_word) and finish.code == snapshot and held.case.is_reported:
            return _report_again(held, snapshot)
        position = locate(case, snapshot)
        again = cells_to_run_again(case, position)
        for note in rerun_note(case, position):
            progress(note)
        if cluster is not None and case.version.plan.obligations:
            progress("An obligations study times its answers, so it runs here and not on the cluster.")
            cluster = None
        try:
            position = _advance(held, code, position, jobs, cluster, progress)
        except WorkerError as error:
            next_step = "No finished cell was lost. Fix the cause, and run `troth run` again."
            return replace(failure(error, case.head), next_step=next_step)
        outcome = conclude(held, snapshot) if position.is_over else unfinished(case, position)
        outcome = with_accounts(outcome, position.imports.values())
        return replace(outcome, details={**outcome.details, "run_again": again})


def _advance(
    held: Signing,
    code: dict[str, bytes],
    position: Position,
    jobs: int | None,
    cluster: "str | Client | None",
    progress: Progress,
) -> Position:
    """Read each source once, and run the cells between them."""
    case, snapshot, read = held.case, snapshot_name(code), set()
    if case.version.plan.imported_conditions:
        snapshot_name(code, held.book)  # an import names it, and no start may have stored it
    while True:
        is_started = case.version.plan.only_imports or ((start := case.last(Start)) and start.code == snapshot)
        if position.stage == "import" and position.phase and position.phase.name not in read:
            from troth.study.imports import record_import

            if cluster is not None:
                progress(f"{position.phase.name} reads local files, so it runs here and not on the cluster.")
            read.add(position.phase.name)
            record_import(held, position.phase, snapshot)
            position = locate(case, snapshot)
        elif position.stage in ("cells", "open") or (position.is_over and not is_started):
            from troth.study.attempt import Attempt  # the runners take a while to import

            position = Attempt(held, code, progress).run(position, jobs, cluster)
        else:
            return position


def _report_again(held: Signing, code: str) -> Outcome:
    """Nothing runs. The report is written anew only where it is behind the log, or is not the signed one."""
    finish = held.last_word
    if finish and finish.code == code and (edits := edited_since_finish(held, finish)):
        refusal = Finding("finished", "the study has finished, and is not run again. Restore the code.", "troth run")
        raise IntegrityError(*edits, refusal)
    if not (finish and held.case.is_reported) or held.is_half_reported or any(unsigned_files(held)):
        return conclude(held, code)
    outcome = with_report(concluded(held.record(finish), held.case.head), held)
    return replace(outcome, notes=(*outcome.notes, "The study had finished already, so nothing was run again."))
