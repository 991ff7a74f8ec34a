"""`troth status`: where a study stands, and whose move it is."""

from dataclasses import replace

from troth.auditors.progress import compute_progress
from troth.auditors.violations import final_violations
from troth.errors import Exit, Finding, IntegrityError, TrothError, UsageError
from troth.ledger.evidence import EVIDENCE_FOLDER
from troth.ledger.keys import KeySource
from troth.ledger.private_keys import PrivateKey, load_private_key
from troth.ledger.sources import Folder
from troth.records.entries import Crash, Finish, Refusal
from troth.records.layout import CONTRACT_FILE, LOG_FILE
from troth.records.results import BLOCKED
from troth.study._shared import next_steps
from troth.study._shared.code import snapshot_name, subject_code
from troth.study._shared.crashes import ASK_THE_PI, opened_crashes
from troth.study._shared.draft import read_draft
from troth.study._shared.folders import glance_at_folders
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.status_summary import unfinished, with_imports
from troth.study._shared.study_folder import study_folder
from troth.study.outcome import Outcome, PathArgument, concluded, failure

_BESIDE_THE_RECORD = {"frozen_contract", "frozen_file", "frozen_folder", "exposed"}


def status(study: PathArgument = ".", *, key: KeySource | PrivateKey | None = None) -> Outcome:
    """Every state is an outcome, a faulty or altered study's too, with `state` and `whose_move` in its details.

    This verifies the log and the frozen files. It is no audit: it computes no verdict again, and trusts any key.
    With the PI's `key`, it also shows each crash on sealed data in full.
    """
    outcome = _status(study, None)
    if key is None or outcome.head is None:
        return outcome
    frozen, opener = FrozenStudy(study_folder(study)), load_private_key(key)
    if opener.public != frozen.log.keys["PI"]:
        raise UsageError(Finding("key", "only the PI's key opens a crash on sealed data. Leave this out.", "--key"))
    outcome = _status(study, opener)
    outcome = replace(outcome, notes=tuple(note for note in outcome.notes if note != ASK_THE_PI))
    return replace(outcome, findings=(*outcome.findings, *opened_crashes(frozen, opener)))


def _status(study: PathArgument, key: PrivateKey | None) -> Outcome:
    try:
        folder = study_folder(study)
    except UsageError as error:
        return next_steps.MAKE_A_STUDY.after(failure(error))
    try:
        was_run = folder.names("report") and folder.names(EVIDENCE_FOLDER)
        return _frozen(folder, key) if was_run or folder.locate(LOG_FILE).exists() else _draft(folder)
    except UsageError as error:
        has_contract = (folder.path / CONTRACT_FILE).exists()
        return (next_steps.MEND_THE_CONTRACT if has_contract else next_steps.MAKE_A_STUDY).after(failure(error))
    except IntegrityError as error:
        codes = {finding.code for finding in error.findings}
        move = next_steps.RESTORE_OR_AMEND if codes <= _BESIDE_THE_RECORD else next_steps.RESTORE_THE_RECORD
        move = next_steps.JOIN_THE_COPIES if codes == {"conflict"} else move
        return (next_steps.RESTORE_THE_CODE if codes == {"code"} else move).after(failure(error))


def _draft(folder: Folder) -> Outcome:
    draft = read_draft(folder)
    outcome = Outcome(f"{draft.plan.name}: not frozen yet.", status="waiting")
    if draft.parsed.lacks:
        return next_steps.DESCRIBE_EVENTS.after(outcome)
    try:
        subject_code(folder, draft.plan)
    except UsageError as error:
        has_baseline = any(map(draft.plan.has_frozen_code, draft.plan.conditions))
        return (next_steps.WRITE_THE_BASELINE if has_baseline else next_steps.WRITE_THE_CODE).after(
            replace(outcome, notes=(str(error),))
        )
    return next_steps.FREEZE.after(outcome)


def _frozen(folder: Folder, key: PrivateKey | None) -> Outcome:
    frozen = FrozenStudy(folder, key)
    try:
        frozen.require_intact()
    except TrothError as error:
        if error.exit_code != Exit.CRASHED:
            raise
        return next_steps.FINISH_SEALING.after(failure(error, frozen.history.head))
    history, finish, code_fault = frozen.history, frozen.latest_finish, None
    try:
        code = frozen.binding_code() or snapshot_name(subject_code(folder, history.version.plan))
    except UsageError as error:
        code, code_fault = snapshot_name({}), str(error)
    if finish and finish.code == code and history.is_reported and not (frozen.is_half_reported or frozen.log.torn):
        outcome, move = concluded(frozen.record(finish), history.head), _after_the_report(frozen, finish)
        if history.version.plan.has_imports:
            frozen.load_data()
            outcome = with_imports(outcome, compute_progress(history, code).imports.values())
    else:
        frozen.load_data()
        outcome, move = _unfinished(frozen, code)
    if code_fault:
        return next_steps.MEND_THE_CODE._replace(state=move.state).after(replace(outcome, notes=(code_fault,)))
    return move.after(outcome)


def _unfinished(frozen: FrozenStudy, code: str) -> tuple[Outcome, next_steps.NextStep]:
    history = frozen.history
    progress = compute_progress(history, code)
    outcome = unfinished(history, progress)
    if progress.violations:
        return outcome, next_steps.REPORT_THE_VIOLATION
    if frozen.log.torn:
        return _crashed(outcome, Finding("torn_line", "a crash left a torn last line.", LOG_FILE)), next_steps.RESUME
    if frozen.is_half_reported:
        return _crashed(
            outcome, Finding("crash", "the run stopped while it wrote the report.", "report")
        ), next_steps.RESUME
    if progress.stage == "signoff":
        return outcome, next_steps.SIGN_OFF
    if progress.stage == "import":
        return outcome, next_steps.for_import(progress)
    if progress.stage == "blocked":
        notes = (*outcome.notes, *dict.fromkeys(progress.blocked.values()))
        return replace(outcome, notes=notes), next_steps.ANSWER_THE_REFUSAL if _is_refused(
            frozen
        ) else next_steps.REPORT_BLOCKED
    if progress.stage in ("cells", "open"):
        glance_at_folders(history, frozen.source.path)
    if isinstance(last := history.entries[-1].entry.body, Crash):
        outcome = replace(outcome, notes=(*outcome.notes, *[ASK_THE_PI] * bool(last.sealed)))
        return _crashed(outcome, Finding("crash", last.message, str(last.cell or ""))), next_steps.after_crash(history)
    if progress.stage == "sealed":
        return outcome, next_steps.RUN_TO_SEE
    return outcome, next_steps.RUN_AFTER_OTHERS if progress.stage == "dependency" else next_steps.RUN


def _crashed(outcome: Outcome, crash: Finding) -> Outcome:
    return replace(outcome, status="failed", findings=(crash, *outcome.findings), exit_code=Exit.CRASHED)


def _after_the_report(frozen: FrozenStudy, finish: Finish) -> next_steps.NextStep:
    record = frozen.record(finish)
    if frozen.binding_code() and (edits := frozen.edited_since(finish)):
        raise IntegrityError(*edits)
    if record.findings:
        if not frozen.binding_code():
            return next_steps.MEND_THE_VIOLATION
        return next_steps.START_AFRESH if final_violations(frozen.history) else next_steps.AMEND_OR_START_AFRESH
    if set(record.verdicts.values()) != {BLOCKED}:
        return next_steps.AUDIT
    if frozen.binding_code():
        return next_steps.AUDIT_BLOCKED
    return next_steps.TRY_OTHER_CODE if _is_refused(frozen) else next_steps.DECIDE_ON_BLOCKED


def _is_refused(frozen: FrozenStudy) -> bool:
    decisions = map(frozen.history.decision, frozen.history.version.plan.phases)
    return any(isinstance(decision, Refusal) for decision in decisions)
