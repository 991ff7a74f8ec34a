"""`troth approve`: the PI signs off, or refuses to."""

from collections.abc import Callable

from troth.auditors.progress import StudyProgress, compute_progress
from troth.auditors.signoff_scans import scan_before_opening
from troth.errors import Exit, Finding, UsageError, listed
from troth.ledger.keys import KeySource
from troth.ledger.private_keys import PrivateKey, seal
from troth.records.entries import Refusal, Signoff, SignoffScope
from troth.study._shared import next_steps
from troth.study._shared.code import snapshot_name, subject_code
from troth.study._shared.open_copies import copies_in_study
from troth.study._shared.opened_rows import OpenedRows, comparable_rows
from troth.study._shared.packages import StudyPackages
from troth.study._shared.signoff_terms import describe_terms, weaknesses
from troth.study._shared.status_summary import rerun_note
from troth.study._shared.writable import WritableStudy, open_for_writing
from troth.study.amend import required_reason
from troth.study.outcome import Outcome, PathArgument

_AFTER_A_REFUSAL = "With this code, `troth run` ends the study as BLOCKED. With other code, it asks again."


def approve(
    study: PathArgument = ".",
    *,
    key: KeySource | PrivateKey,
    refuse: str | None = None,
    publish: bool = False,
    overrule: str | None = None,
    confirm: Callable[[str], bool] | None = None,
) -> Outcome:
    """Sign off. With no `confirm` to show the terms to, the sign-off is on record as automatic.

    With `publish`, the data that it opens is published at the end. Code in which the scans find sealed answers is
    refused, unless `overrule` gives a reason.
    """
    refusal, overruling = (None if reason is None else required_reason(reason) for reason in (refuse, overrule))
    with open_for_writing(study, key, "PI", "approve") as frozen:
        frozen.require_intact()
        frozen.load_data()
        history, plan = frozen.history, frozen.history.version.plan
        if publish and plan.reveal == "never":
            raise UsageError(
                Finding("usage", "the contract says `reveal: never`, so nothing is published.", "--publish")
            )
        code = subject_code(frozen.folder, plan)
        progress = compute_progress(history, snapshot_name(code))
        terms = _waiting_terms(frozen, progress)
        if refusal:
            return _refused(frozen, code, Refusal(terms=terms, reason=refusal), ())
        frozen.load_data(frozen.key)
        installed = StudyPackages(history, code).local_files() if plan.pins_packages and terms.data else {}
        scanned = tuple(scan_before_opening(history, progress, history.with_frozen_code(code) | installed))
        if scanned and not overruling:
            reason = f"the scans found sealed answers, at {listed(found.where for found in scanned)}."
            return _refused(frozen, code, Refusal(terms=terms, reason=reason), scanned)
        memory, rows = OpenedRows(frozen.key, frozen.entries), comparable_rows(frozen, terms.data)
        unopened = {name: rows[name] for name, digest in terms.data.items() if digest not in history.grants}
        signoff = Signoff(
            terms=terms,
            grants={},
            asked=confirm is not None,
            publish=publish,
            reuse=memory.reuse(plan, unopened),
            signed_elsewhere=memory.was_signed_elsewhere(terms, rows.values(), frozen.heads),
            caveats=(
                *memory.lost_refusals(frozen.heads),
                *copies_in_study(frozen.folder, plan, {n: frozen.data[n] for n in terms.data}),
            ),
            overruled=scanned,
            reason=overruling if scanned and overruling else "",
        )
        found = weaknesses(frozen, signoff)
        shown = list(describe_terms(frozen, progress, signoff, code, found))
        if confirm and not confirm("\n".join(shown)):
            raise UsageError(
                Finding("not_signed", "nothing was signed. To put a refusal on record, use --refuse REASON.")
            )
        with memory.remembering(plan.name, rows.values()):
            _sign(frozen, code, signoff)
        return Outcome(
            f"Signed off {terms.phase}.",
            head=history.head,
            compliance="deviated" if found.deviations else "clean",
            notes=() if confirm else tuple(shown),
            next_step="The agent runs `troth run`.",
            details={"terms": terms.model_dump(mode="json"), "shown": found.as_json()},
        )


def _waiting_terms(frozen: WritableStudy, progress: StudyProgress) -> SignoffScope:
    if progress.terms is None or progress.violations or frozen.binding_code():
        has_ended = progress.is_over or frozen.binding_code()
        why = "The study has ended." if has_ended else "The agent runs `troth run` first."
        why = next_steps.MEND_THE_VIOLATION.step if progress.violations and not frozen.binding_code() else why
        message = " ".join(["nothing is waiting for a sign-off.", *rerun_note(frozen.history, progress), why])
        raise UsageError(Finding("nothing_waiting", message, str(frozen.folder.path)))
    return progress.terms


def _sign(frozen: WritableStudy, code: dict[str, bytes], signoff: Signoff) -> None:
    snapshot_name(code, frozen.ledger)
    pins, runner = frozen.history.version.pins.with_keys(signoff.terms.data), frozen.log.keys["runner"]
    opened = {pin.digest: frozen.plain_content(pin, frozen.key) or b"" for pin in pins}
    grants = {digest: frozen.ledger.store(seal(content, runner), "age") for digest, content in opened.items()}
    frozen.ledger.append(signoff.model_copy(update={"grants": grants}), frozen.stamp)


def _refused(frozen: WritableStudy, code: dict[str, bytes], refusal: Refusal, scanned: tuple[Finding, ...]) -> Outcome:
    snapshot_name(code, frozen.ledger)
    if frozen.history.decision(refusal.terms.phase) != refusal:
        with OpenedRows(frozen.key, frozen.entries).remembering(
            frozen.history.version.plan.name, (), even_if_none=True
        ):
            frozen.ledger.append(refusal, frozen.stamp)
    overrule = " If these are false alarms, the PI amends the guard, or signs with --overrule REASON."
    return Outcome(
        f"Refused {refusal.terms.phase}." + " The sealed data stays closed." * bool(scanned),
        head=frozen.history.head,
        compliance="deviated",
        findings=scanned,
        next_step=_AFTER_A_REFUSAL + overrule * bool(scanned),
        details={"terms": refusal.terms.model_dump(mode="json")},
        exit_code=Exit.VIOLATED if scanned else Exit.DONE,
    )
