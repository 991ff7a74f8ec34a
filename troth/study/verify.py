"""`troth verify`: check a record's signatures, digests and order of entries, and nothing else."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from troth.errors import Exit, Finding, IntegrityError, UpgradeError, UsageError, counted
from troth.ledger.keys import KeySource, PublicKey, load_public_key
from troth.ledger.open_source import open_source
from troth.study._shared.record import SignedRecord, require_none, witnessed_heads
from troth.study.outcome import Outcome, PathArgument, failure
lazy from troth.study._shared.newer_record import as_tampering


def verify(study: PathArgument = ".", *, trust: KeySource | PublicKey, witness: str | Sequence[str] = ()) -> Outcome:
    """Say whether a folder or zip is as its signers left it. It gives no verdict, and reads no plan.

    A record that verifies can still hold a lie that the runner signed. `audit` looks for those.
    """
    trusted, heads, record = load_public_key(trust), witnessed_heads(witness), None
    try:
        record = SignedRecord(open_source(Path(study)))
        record.require_trust(trusted)
        require_none(
            record.missing_witnesses(heads), record.altered_evidence(), record.altered_files(), record.cut_tail()
        )
        record.require_sealed()
        is_interrupted = record.is_half_reported or bool(record.log.torn)
        if not record.is_half_reported and record.lost_report_entry() is None:
            require_none(record.unsigned_report())
    except (IntegrityError, UpgradeError) as caught:
        error = as_tampering(caught, Path(study), trusted, heads)
        if record and record.has_moved_on():
            message = "the study changed while it was verified. Verify it when no other command is running on it."
            raise UsageError(Finding("busy", message, str(study))) from None
        return replace(
            failure(error, record.entries[-1].digest if record else None), summary="The record does not verify."
        )
    count, files = len(record.entries), len(record.named_evidence)
    outcome = Outcome(
        f"The record is as it was signed: {counted(count, 'entry', 'entries')} and {counted(files, 'evidence file')}.",
        head=record.entries[-1].digest,
        next_step="This says nothing of the results. `troth audit` computes them again.",
        details={"entries": count, "evidence_files": files},
    )
    if is_interrupted:
        crash = Finding("crash", "a command was cut short, so the report was not checked. `troth run` mends that.")
        return replace(outcome, status="failed", findings=(crash,), exit_code=Exit.CRASHED)
    return outcome
