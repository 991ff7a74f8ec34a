"""`troth pack`: one zip that holds all that an audit needs, and nothing else."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from troth.errors import Finding, IntegrityError, UsageError, counted, listed
from troth.ledger.archive import write_archive
from troth.ledger.evidence import EVIDENCE_FOLDER, read_evidence
from troth.ledger.keys import KeySource, PublicKey, load_public_key
from troth.ledger.private_keys import PrivateKey, load_private_key
from troth.ledger.statement import STATEMENT_FILE
from troth.records.entries import Snapshot, Start
from troth.records.layout import (
    CONTRACT_FILE,
    COUNTERSIGNATURES,
    LARGE_STATES_FOLDER,
    LOG_FILE,
    REPORT_FILES,
    REPORT_FOLDER,
    SEALED_SUFFIX,
    WRITING_MARK,
)
from troth.study._shared.attachments import attachment_names
from troth.study._shared.for_auditors import opened_to_auditor
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.study_folder import study_folder
from troth.study.outcome import Outcome, PathArgument


def pack(
    study: PathArgument,
    file: PathArgument,
    *,
    key: KeySource | PrivateKey | None = None,
    auditor: KeySource | PublicKey | None = None,
    states: bool = False,
) -> Outcome:
    """Keys, models and stray files in the folder stay out, and so does sealed data that was not published.

    With the PI's `key`, that data goes in, encrypted to one `auditor`. With `states`, so do the large states.
    """
    if (key is None) != (auditor is None):
        raise UsageError(Finding("usage", "give the PI's key with --key and the auditor's with --for, or neither."))
    pi = None if key is None else load_private_key(key)
    target, frozen = Path(file), FrozenStudy(study_folder(study), pi)
    if target.suffix.lower() != ".zip" or not target.parent.is_dir() or target.is_dir():
        raise UsageError(Finding("output_path", "give a name that ends in .zip, in a folder that exists.", str(target)))
    frozen.require_intact()
    history, pins = frozen.history, frozen.history.version.pins
    if altered := list(frozen.altered_evidence()):
        raise IntegrityError(*altered)
    names = [CONTRACT_FILE, ".gitattributes", LOG_FILE, STATEMENT_FILE, WRITING_MARK, *pins.files]
    superseded = frozen.sealed_files.superseded()
    evidence = [name for name in frozen.named_evidence if name not in superseded]
    names += [f"{EVIDENCE_FOLDER}/{name}" for name in (*evidence, *frozen.unrecorded_results())]
    in_ledger = set(frozen.source.names(EVIDENCE_FOLDER))
    large = [name for name in evidence if f"{EVIDENCE_FOLDER}/{name}" not in in_ledger]
    packed = [name for name in large if states and name not in frozen.unavailable]
    files: dict[str, Callable[[], bytes | None]] = {
        f"{LARGE_STATES_FOLDER}/{name}": partial(read_evidence, frozen.source, name) for name in packed
    }
    if pi and auditor:
        files |= opened_to_auditor(frozen, pi, load_public_key(auditor))
    names += [f"{REPORT_FOLDER}/{name}" for name in REPORT_FILES] + frozen.source.names(COUNTERSIGNATURES)
    names += [pin.file + SEALED_SUFFIX * bool(pin.sealed) for pin in pins.data.values()]
    names += [pin.file for pin in pins.data.values() if pin.digest in history.published]
    names += attachment_names(frozen)
    names += filter(None, [frozen.dated_log])
    if start := history.last(Start):
        names += history.load(Snapshot, start.code).files
    write_archive({name: partial(frozen.source.read, name) for name in names} | files, target)
    if frozen.has_moved_on():
        target.unlink()
        raise UsageError(Finding("busy", "another troth command is running on this study. Wait until it ends."))
    notes = [f"It leaves out the folders {listed(pins.folders)}, which a replay needs. Send them too."] * bool(
        pins.folders
    )
    if left := len(large) - len(packed):
        notes.append(f"It leaves out {counted(left, 'large state')}, which a replay needs. --states adds them.")
    return Outcome(
        f"Wrote {target} ({target.stat().st_size:,} bytes).",
        head=history.head,
        notes=tuple(notes),
        next_step=f"An auditor runs `troth audit {target} --trust PI.pub{' --key THEIR_KEY' * bool(pi)}`.",
        details={"file": str(target)},
    )
