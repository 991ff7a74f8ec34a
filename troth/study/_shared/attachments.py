"""The files in report/failures. The signed verdict record holds all that is in them, so they need no signature."""

from collections.abc import Iterator

from troth.auditors.phase import auditors_of
from troth.errors import Finding
from troth.ledger.sources import Folder
from troth.records import limits
from troth.records.entries import Finish
from troth.records.layout import FAILURES_FOLDER
from troth.study._shared.frozen import FrozenStudy


def _attachments(study: FrozenStudy) -> dict[str, bytes]:
    if (finish := study.history.last(Finish)) is None:
        return {}
    record, auditors = study.record(finish), auditors_of(study.at_last_finish.version.plan)
    return {path: content for auditor in auditors for path, content in auditor.attachments(record).items()}


def attachment_names(study: FrozenStudy) -> set[str]:
    return {path for path in study.source.names(FAILURES_FOLDER) if path.endswith(".jsonl")}


def write_attachments(study: FrozenStudy, folder: Folder) -> None:
    files = _attachments(study)
    for path in attachment_names(study) - set(files):  # of the report before an amendment
        folder.remove(path)
    for path, content in files.items():
        folder.write(path, content)


def altered_attachments(study: FrozenStudy) -> Iterator[Finding]:
    files = _attachments(study)
    for path in sorted(attachment_names(study) | set(files)):
        if study.source.read(path, limits.TEXT_BYTES) != files.get(path):
            message = "this is missing, edited, or not a log of the signed verdict. `troth run` writes the logs again."
            yield Finding("report", message, path)
