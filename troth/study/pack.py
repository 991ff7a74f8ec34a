"""`troth pack`: one zip that holds all that an audit needs, and nothing else."""

from pathlib import Path

from troth.contracts.entries import Snapshot, Start
from troth.contracts.parse import CONTRACT_FILE
from troth.errors import Finding, UsageError
from troth.ledger.book import EVIDENCE_FOLDER
from troth.ledger.log import LOG_FILE
from troth.ledger.sources import write_archive
from troth.reports.statement import REPORT_FILES, REPORT_FOLDER, STATEMENT_FILE
from troth.study.conclude import WRITING_MARK
from troth.study.countersigning import COUNTERSIGNATURES
from troth.study.draft import SEALED_SUFFIX, study_folder
from troth.study.frozen import FrozenStudy
from troth.study.outcome import Outcome, PathArgument


def pack(study: PathArgument, file: PathArgument) -> Outcome:
    """Keys, models and stray files in the folder stay out, and so does sealed data that was not published."""
    target, frozen = Path(file), FrozenStudy(study_folder(study))
    if target.suffix.lower() != ".zip" or not target.parent.is_dir() or target.is_dir():
        raise UsageError(Finding("usage", "give a name that ends in .zip, in a folder that exists.", str(target)))
    frozen.require_intact()
    case, pins = frozen.case, frozen.case.version.pins
    evidence = [name for item in case.entries for name in item.entry.files]
    for name in dict.fromkeys(evidence):
        case.fetch(name)
    names = [CONTRACT_FILE, ".gitattributes", LOG_FILE, STATEMENT_FILE, WRITING_MARK, *pins.files]
    names += [f"{EVIDENCE_FOLDER}/{name}" for name in evidence]
    names += [f"{REPORT_FOLDER}/{name}" for name in REPORT_FILES] + frozen.source.names(COUNTERSIGNATURES)
    names += [pin.file + SEALED_SUFFIX * bool(pin.sealed) for pin in pins.data.values()]
    names += [pin.file for pin in pins.data.values() if pin.digest in case.published]
    if start := case.last(Start):
        names += case.load(Snapshot, start.code).files
    write_archive(frozen.source, names, target)
    return Outcome(
        f"Wrote {target} ({target.stat().st_size:,} bytes).",
        head=case.head,
        next_step=f"An auditor runs `troth audit {target} --trust PI.pub`.",
        details={"file": str(target)},
    )
