"""`troth status`: where a study stands, and whose move it is."""

from dataclasses import replace

from troth.auditors.position import locate, recorded_violations
from troth.contracts.entries import Crash, Finish, Refusal
from troth.contracts.parse import CONTRACT_FILE
from troth.contracts.results import BLOCKED
from troth.errors import Exit, Finding, IntegrityError, TrothError, UsageError
from troth.ledger.book import EVIDENCE_FOLDER
from troth.ledger.keys import KeySource, PrivateKey, load_private_key
from troth.ledger.log import LOG_FILE
from troth.ledger.sources import Folder
from troth.study import moves
from troth.study.accounts import with_accounts
from troth.study.code import snapshot_name, subject_code
from troth.study.crashes import ASK_THE_PI, opened_crashes
from troth.study.draft import read_draft, study_folder
from troth.study.folders import glance_at_folders
from troth.study.frozen import FrozenStudy
from troth.study.outcome import Outcome, PathArgument, concluded, failure
from troth.study.standing import binding_code, edited_since_finish, unfinished

_BESIDE_THE_RECORD = {"frozen_contract", "frozen_file", "frozen_folder", "exposed"}


def status(study: PathArgument = ".", *, key: KeySource | PrivateKey | None = None) -> Outcome:
    """Every state is an outcome, a faulty or altered study's too, with `state` and `whose_move` in its details.

    This verifies the log and the frozen files. It is no audit: it computes no verdict again, and trusts any key.
    With the PI's `key`, it also shows each crash on sealed data in full.
    """
    outcome = _status(study)
    if key is None or outcome.head is None:
        return outcome
    frozen, opener = FrozenStudy(study_folder(study)), load_private_key(key)
    if opener.public != frozen.log.keys["PI"]:
        raise UsageError(Finding("usage", "only the PI's key opens a crash on sealed data. Leave this out.", "--key"))
    return replace(outcome, findings=(*outcome.findings, *opened_crashes(frozen, opener)))


def _status(study: PathArgument) -> Outcome:
    try:
        folder = study_folder(study)
    except UsageError as error:
        return moves.MAKE_A_STUDY.after(failure(error))
    try:
        was_run = folder.names("report") and folder.names(EVIDENCE_FOLDER)
        return _frozen(folder) if was_run or folder.locate(LOG_FILE).exists() else _draft(folder)
    except UsageError as error:
        has_contract = (folder.path / CONTRACT_FILE).exists()
        return (moves.MEND_THE_CONTRACT if has_contract else moves.MAKE_A_STUDY).after(failure(error))
    except IntegrityError as error:
        codes = {finding.code for finding in error.findings}
        move = moves.RESTORE_OR_AMEND if codes <= _BESIDE_THE_RECORD else moves.RESTORE_THE_RECORD
        return (moves.RESTORE_THE_CODE if codes == {"code"} else move).after(failure(error))


def _draft(folder: Folder) -> Outcome:
    draft = read_draft(folder)
    outcome = Outcome(f"{draft.plan.contract.name}: not frozen yet.", status="waiting")
    if draft.plan.obligations and not draft.plan.obligations.events:
        return moves.DESCRIBE_EVENTS.after(outcome)
    try:
        subject_code(folder, draft.plan)
    except UsageError as error:
        return moves.WRITE_THE_CODE.after(replace(outcome, notes=(str(error),)))
    return moves.FREEZE.after(outcome)


def _frozen(folder: Folder) -> Outcome:
    frozen = FrozenStudy(folder)
    try:
        frozen.require_intact()
    except TrothError as error:
        if error.exit_code != Exit.CRASHED:
            raise
        return moves.FINISH_SEALING.after(failure(error, frozen.case.head))
    case, finish, code_fault = frozen.case, frozen.last_word, None
    try:
        code = binding_code(frozen) or snapshot_name(subject_code(folder, case.version.plan))
    except UsageError as error:
        code, code_fault = snapshot_name({}), str(error)
    if finish and finish.code == code and case.is_reported and not (frozen.is_half_reported or frozen.log.torn):
        outcome, move = concluded(frozen.record(finish), case.head), _after_the_report(frozen, finish)
        if case.version.plan.imported_conditions:
            frozen.load_data()
            outcome = with_accounts(outcome, locate(case, code).imports.values())
    else:
        frozen.load_data()
        outcome, move = _unfinished(frozen, code)
    if code_fault:
        return moves.MEND_THE_CODE._replace(state=move.state).after(replace(outcome, notes=(code_fault,)))
    return move.after(outcome)


def _unfinished(frozen: FrozenStudy, code: str) -> tuple[Outcome, moves.Move]:
    case = frozen.case
    position = locate(case, code)
    outcome = unfinished(case, position)
    if position.violations:
        return outcome, moves.REPORT_THE_VIOLATION
    if frozen.log.torn:
        return _crashed(outcome, Finding("torn_line", "a crash left a torn last line.", LOG_FILE)), moves.RESUME
    if frozen.is_half_reported:
        return _crashed(outcome, Finding("crash", "the run stopped while it wrote the report.", "report")), moves.RESUME
    if position.stage == "signoff":
        return outcome, moves.SIGN_OFF
    if position.stage == "import":
        return outcome, moves.for_import(position)
    if position.stage == "blocked":
        notes = (*outcome.notes, *dict.fromkeys(position.blocked.values()))
        return replace(outcome, notes=notes), moves.ANSWER_THE_REFUSAL if _is_refused(frozen) else moves.REPORT_BLOCKED
    if position.stage in ("cells", "open"):
        glance_at_folders(case, frozen.source.path)
    if isinstance(last := case.entries[-1].entry.body, Crash):
        outcome = replace(outcome, notes=(*outcome.notes, *[ASK_THE_PI] * bool(last.sealed)))
        return _crashed(outcome, Finding("crash", last.message, str(last.cell or ""))), moves.MEND_THE_CRASH
    return outcome, moves.RUN_AFTER_OTHERS if position.stage == "rely" else moves.RUN


def _crashed(outcome: Outcome, crash: Finding) -> Outcome:
    return replace(outcome, status="failed", findings=(crash, *outcome.findings), exit_code=Exit.CRASHED)


def _after_the_report(frozen: FrozenStudy, finish: Finish) -> moves.Move:
    record = frozen.record(finish)
    if binding_code(frozen) and (edits := edited_since_finish(frozen, finish)):
        raise IntegrityError(*edits)
    if record.compliance == "violated":
        return moves.START_AFRESH if recorded_violations(frozen.case) else moves.AMEND_OR_START_AFRESH
    if set(record.verdicts.values()) != {BLOCKED}:
        return moves.AUDIT
    if binding_code(frozen):
        return moves.AUDIT_BLOCKED
    return moves.TRY_OTHER_CODE if _is_refused(frozen) else moves.DECIDE_ON_BLOCKED


def _is_refused(frozen: FrozenStudy) -> bool:
    decisions = map(frozen.case.decision, frozen.case.version.plan.phases)
    return any(isinstance(decision, Refusal) for decision in decisions)
