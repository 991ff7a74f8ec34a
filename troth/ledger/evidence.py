"""Read the evidence files beside the log. Each is named by its digest."""

from troth.errors import Finding, IntegrityError
from troth.ledger.sources import Source
from troth.records.canonical import sha256

EVIDENCE_FOLDER = "ledger/evidence"


def read_evidence(source: Source, name: str) -> bytes:
    where = f"{EVIDENCE_FOLDER}/{name}"
    content = source.read(where)
    if content is None:
        raise IntegrityError(Finding("evidence", "this evidence file is missing.", where))
    if sha256(content) != name.partition(".")[0]:
        raise IntegrityError(Finding("evidence", "this evidence file does not match its digest. It was edited.", where))
    return content
