"""Read the evidence files beside the log. Each is named by its digest."""

import os
from pathlib import Path

from troth.errors import Finding, IntegrityError, UnavailableError
from troth.ledger.sources import Folder, Source
from troth.records import limits
from troth.records.canonical import sha256
from troth.records.layout import LARGE_STATES_FOLDER, SEALED_COPY_SUFFIX

EVIDENCE_FOLDER = "ledger/evidence"
STATES_VARIABLE = "TROTH_STATES"

_GIT_LFS_POINTER = b"version https://git-lfs."


def read_evidence(source: Source, name: str) -> bytes:
    """Raises UnavailableError for a state that is not here, and IntegrityError for any other fault."""
    where = f"{EVIDENCE_FOLDER}/{name}"
    content = source.read(where)
    if is_state(name):
        if content is None:
            where = f"{LARGE_STATES_FOLDER}/{name}"
            content = source.read(where) or ((shared := _shared_states()) and shared.read(name)) or None
        if content is None or content.startswith(_GIT_LFS_POINTER):
            message = f"this state is not available. Put it in {LARGE_STATES_FOLDER}/, or set {STATES_VARIABLE}."
            raise UnavailableError(Finding("not_available", message, name))
    if content is None:
        raise IntegrityError(Finding("evidence", "this evidence file is missing.", where))
    if sha256(content) != name.partition(".")[0]:
        raise IntegrityError(Finding("evidence", "this evidence file does not match its digest. It was edited.", where))
    return content


def is_state(name: str) -> bool:
    return name.removesuffix(SEALED_COPY_SUFFIX).endswith(".safetensors")


def place_for(study: Folder, name: str, size: int) -> tuple[Folder, str]:
    """Where an evidence file is written."""
    if not is_state(name) or size <= limits.STATE_BYTES_IN_LEDGER:
        return study, f"{EVIDENCE_FOLDER}/{name}"
    return (shared, name) if (shared := _shared_states()) else (study, f"{LARGE_STATES_FOLDER}/{name}")


def _shared_states() -> Folder | None:
    return Folder(Path(path)) if (path := os.environ.get(STATES_VARIABLE)) else None
