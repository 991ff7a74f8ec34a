"""`troth pack`: one zip that holds all that an audit needs, and nothing else."""

from pathlib import Path

from troth.errors import Finding, IntegrityError, UsageError
from troth.ledger.archive import write_archive
from troth.ledger.evidence import EVIDENCE_FOLDER
from troth.ledger.statement import STATEMENT_FILE
from troth.records.entries import Snapshot, Start
from troth.records.layout import (
    CONTRACT_FILE,
    COUNTERSIGNATURES,
    LOG_FILE,
    REPORT_FILES,
    REPORT_FOLDER,
    SEALED_SUFFIX,
    WRITING_MARK,
)
from troth.study._shared.attachments import attachment_names
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.study_folder import study_folder
from troth.study.outcome import Outcome, PathArgument


def pack(study: PathArgument, file: PathArgument) -> Outcome:
    """Keys, models and stray files in the folder stay out, and so does sealed data that was not published."""
    target, frozen = Path(file), FrozenStudy(study_folder(study))
    if target.suffix.lower() != ".zip" or not target.parent.is_dir() or target.is_dir():
        raise UsageError(Finding("output_path", "give a name that ends in .zip, in a folder that exists.", str(target)))
    frozen.require_intact()
    history, pins = frozen.history, frozen.history.version.pins
    if altered := list(frozen.altered_evidence()):
        raise IntegrityError(*altered)
    names = [CONTRACT_FILE, ".gitattributes", LOG_FILE, STATEMENT_FILE, WRITING_MARK, *pins.files]
    names += [f"{EVIDENCE_FOLDER}/{name}" for name in frozen.named_evidence]
    names += [f"{REPORT_FOLDER}/{name}" for name in REPORT_FILES] + frozen.source.names(COUNTERSIGNATURES)
    names += [pin.file + SEALED_SUFFIX * bool(pin.sealed) for pin in pins.data.values()]
    names += [pin.file for pin in pins.data.values() if pin.digest in history.published]
    names += attachment_names(frozen)
    names += filter(None, [frozen.dated_log])
    if start := history.last(Start):
        names += history.load(Snapshot, start.code).files
    write_archive(frozen.source, names, target)
    if frozen.has_moved_on():
        target.unlink()
        raise UsageError(Finding("busy", "another troth command is running on this study. Wait until it ends."))
    return Outcome(
        f"Wrote {target} ({target.stat().st_size:,} bytes).",
        head=history.head,
        next_step=f"An auditor runs `troth audit {target} --trust PI.pub`.",
        details={"file": str(target)},
    )
