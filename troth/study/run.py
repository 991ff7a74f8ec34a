"""`troth run`: go as far as the plan allows, resume where the last run stopped, and write the report at the end."""

from dataclasses import replace

lazy from distributed import Client

from troth.auditors.progress import StudyProgress, compute_progress
from troth.errors import Exit, Finding, IntegrityError, WorkerError
from troth.ledger.keys import KeySource, PublicKey, load_public_key
from troth.ledger.private_keys import PrivateKey
from troth.records.entries import Start
from troth.runners.plugin_pins import require_pinned_plugins
from troth.study._shared import next_steps
from troth.study._shared.code import snapshot_name, subject_code
from troth.study._shared.conclude import conclude, with_report
from troth.study._shared.dependencies import record_dependencies
from troth.study._shared.report_check import unsigned_files
from troth.study._shared.status_summary import cells_to_run_again, rerun_note, unfinished, with_imports
from troth.study._shared.writable import WritableStudy, open_for_writing
from troth.study.outcome import Outcome, PathArgument, Progress, concluded, failure, quietly
lazy from troth.runners.phase import runner_of
lazy from troth.study._shared.attempt import Attempt
lazy from troth.study._shared.packages import StudyPackages


def run(
    study: PathArgument = ".",
    *,
    key: KeySource | PrivateKey,
    trust: KeySource | PublicKey | None = None,
    jobs: int | None = None,
    cluster: str | Client | None = None,
    progress: Progress = quietly,
) -> Outcome:
    """Run with the runner's key, `jobs` cells at a time. With `trust`, only a plan that this PI froze is run.

    `cluster` is the address of a dask scheduler, or a Client, whose workers then run the cells.
    """
    with open_for_writing(study, key, "runner", "run") as frozen:
        if trust is not None:
            frozen.require_trust(load_public_key(trust))
        frozen.require_intact()
        frozen.load_data()
        if frozen.ledger.torn:
            progress("The log's last line was torn by a crash. Taking it off, and keeping it as evidence.")
            frozen.ledger.repair()
        if ended := frozen.binding_code():
            return _report_again(frozen, ended)
        history, code = frozen.history, subject_code(frozen.folder, frozen.history.version.plan)
        snapshot = snapshot_name(code)
        if waiting := record_dependencies(frozen):
            return replace(
                unfinished(history, compute_progress(history, snapshot)), next_step=waiting, exit_code=Exit.WAITING
            )
        if (finish := frozen.latest_finish) and finish.code == snapshot and frozen.history.is_reported:
            return _report_again(frozen, snapshot)
        study_progress = compute_progress(history, snapshot)
        again = cells_to_run_again(history, study_progress)
        for note in rerun_note(history, study_progress):
            progress(note)
        if cluster is not None and any(phase.is_timed for phase in history.version.plan.phases.values()):
            progress("This study times its answers, so it runs here and not on the cluster.")
            cluster = None
        try:
            study_progress, notes = _advance(frozen, code, study_progress, jobs, cluster, progress)
        except WorkerError as error:
            next_step = next_steps.after_crash(history).step
            return replace(failure(error, history.head), next_step=next_step)
        outcome = conclude(frozen, snapshot) if study_progress.is_over else unfinished(history, study_progress)
        outcome = with_imports(outcome, study_progress.imports.values())
        return replace(outcome, notes=(*outcome.notes, *notes), details={**outcome.details, "run_again": again})


def _advance(
    frozen: WritableStudy,
    code: dict[str, bytes],
    study_progress: StudyProgress,
    jobs: int | None,
    cluster: str | Client | None,
    progress: Progress,
) -> tuple[StudyProgress, list[str]]:
    """Read each source once, and run the cells between them. Gives notes on their wrong answers too."""
    notes: list[str] = []
    history, snapshot, read = frozen.history, snapshot_name(code), set()
    if history.version.plan.has_imports:
        snapshot_name(code, frozen.ledger)  # an import names it, and no start may have stored it
    pins_packages = history.version.plan.pins_packages and history.version.plan.has_cells
    packages = StudyPackages(history, code) if pins_packages else None
    while True:
        is_started = not history.version.plan.has_cells or ((start := history.last(Start)) and start.code == snapshot)
        if study_progress.stage == "import" and study_progress.phase and study_progress.phase.name not in read:
            if cluster is not None:
                progress(f"{study_progress.phase.name} reads local files, so it runs here and not on the cluster.")
            read.add(study_progress.phase.name)
            require_pinned_plugins(history.version.pins)
            runner_of(history.version.plan, study_progress.phase).collect(
                history, frozen.ledger, frozen.folder.path, snapshot
            )
            study_progress = compute_progress(history, snapshot)
        elif (
            study_progress.stage in ("cells", "open")
            or (study_progress.is_over and not is_started)
            or (packages and packages.are_due(study_progress))
        ):
            attempt = Attempt(frozen, code, packages, progress)
            study_progress = attempt.run(study_progress, jobs, cluster)
            notes += attempt.wrong_answers.notes()
        else:
            return study_progress, notes


def _report_again(frozen: WritableStudy, code: str) -> Outcome:
    """Nothing runs. The report is written anew only where it is behind the log, or is not the signed one."""
    finish = frozen.latest_finish
    if finish and finish.code == code and (edits := frozen.edited_since(finish)):
        refusal = Finding("finished", "the study has finished, and is not run again. Restore the code.", "troth run")
        raise IntegrityError(*edits, refusal)
    if not (finish and frozen.history.is_reported) or frozen.is_half_reported or any(unsigned_files(frozen)):
        return conclude(frozen, code)
    outcome = with_report(concluded(frozen.record(finish), frozen.history.head), frozen)
    return replace(outcome, notes=(*outcome.notes, "The study had finished already, so nothing was run again."))
