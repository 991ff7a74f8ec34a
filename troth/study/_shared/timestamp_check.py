"""Verify an authority's timestamps on the PI's entries."""

from collections.abc import Iterator

from troth.auditors.history import StudyHistory
from troth.errors import Finding
from troth.ledger.log import stamped_bytes
from troth.ledger.timestamps import authority_name, verify_timestamp
from troth.records.layout import LOG_FILE


def check_timestamps(history: StudyHistory, notes: list[str]) -> Iterator[Finding]:
    """Adds a note for each timestamp that is valid."""
    for item in (item for item in history.entries if item.entry.body.role == "PI"):
        entry, version = item.entry, history.version_at(item.entry.number)
        if authority := version.plan.timestamps:
            roots = history.fetch(version.pins.files[authority.certificate])
            try:
                time = verify_timestamp(entry.timestamp or "", roots, stamped_bytes(item.payload or b"{}"))
            except ValueError as error:
                yield Finding("timestamp", f"its timestamp is not valid ({error}).", f"{LOG_FILE}:{entry.number}")
            else:
                notes.append(f"The {entry.body.type} existed by {time:%F %T} UTC, says {authority_name(roots)}.")
