"""Check a report: that it is the signed one, and that it says what the evidence gives."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from troth.auditors.comparison import mismatches
from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress
from troth.errors import Finding
from troth.records import limits
from troth.records.canonical import sha256
from troth.records.entries import Finish
from troth.records.verdict import VerdictRecord
from troth.records.yaml_reader import dotted
from troth.reports.statement import (
    RECORD_FILE,
    REPORT_FILES,
    REPORT_FOLDER,
    STATEMENT_FILE,
    place_in_ledger,
    statement,
)
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.obligations import altered_failure_logs

_TOLERANCE = 1e-9
_MOST_MISMATCHES = 10
_ALIKE_IN_EVERY_BUILD: dict[str, Any] = {
    "name": True,
    "contract": True,
    "status": True,
    "compliance": True,
    "verdicts": True,
    "hypotheses": {"__all__": {"claim", "verdict"}},
    "earlier": True,
    "seeds": True,
    "calibrated": True,
    "obligations": True,
    "metrics": {"__all__": {"mean", "low", "high"}},
    "surfaces": {"__all__": {"panels"}},
    "tables": {"__all__": {"phase", "column", "rows"}},
}


def report_files(study: FrozenStudy) -> dict[str, bytes]:
    files = {name: study.source.read(f"{REPORT_FOLDER}/{name}", limits.TEXT_BYTES) for name in REPORT_FILES}
    return {name: content for name, content in files.items() if content is not None}


def unsigned_files(study: FrozenStudy) -> Iterator[Finding]:
    """Where the report's files are not what the runner signed at the last finish."""
    number = max(study.history.all(Finish))
    files, signed = report_files(study), study.statement
    for name in (name for name in REPORT_FILES if name not in files):
        yield _finding(name, "this file is missing. `troth run` writes the report again.")
    if (log := study.dated_log) and study.source.read(log, limits.TEXT_BYTES) not in (None, files.get("report.md")):
        yield Finding("report", "this dated log is not a copy of report/report.md.", log)
    yield from altered_failure_logs(study)
    if signed is None or signed.line() != study.source.read(STATEMENT_FILE, limits.LINE_BYTES):
        yield Finding("report", "this is missing, edited, or not signed by this study's runner.", STATEMENT_FILE)
        if signed is None:
            return
    edited = [name for name, content in files.items() if sha256(content).encode() not in signed.payload]
    yield from (_finding(name, "this file was edited after it was signed.") for name in edited)
    expected = statement(files, "verdict", place_in_ledger(study.history.until(number)))
    if not edited and len(files) == len(REPORT_FILES) and signed.payload != expected:
        yield Finding("report", f"this is not the statement for the report of entry {number}.", STATEMENT_FILE)


def wrong_numbers(study: FrozenStudy, finish: Finish, computed: VerdictRecord, exact: bool) -> Iterator[Finding]:
    """Where the verdict record, in the ledger or in the report, is not what the evidence gives."""
    stored = study.history.fetch(finish.record)
    recorded = study.record(finish)
    pair = [
        record.model_dump(mode="json", include=None if exact else _ALIKE_IN_EVERY_BUILD)
        for record in (recorded, computed)
    ]
    yield from _differences(pair[0], pair[1], _TOLERANCE)
    if (published := report_files(study).get(RECORD_FILE, stored)) != stored:
        found = []
        if len(published) < len(stored) + limits.MB:  # anything larger could fill the memory, and is no edit
            with suppress(ValueError, RecursionError):
                found = list(_differences(json.loads(published), json.loads(stored), 0))
        yield from found or [_finding(RECORD_FILE, "this is not the verdict record that the ledger holds.")]


def wrong_pages(
    study: FrozenStudy, history: StudyHistory, progress: StudyProgress, finish: Finish
) -> Iterator[Finding]:
    from troth.reports.pages import render_pages

    files = report_files(study)
    for name, page in render_pages(history, progress, study.record(finish), finish).items():
        if (found := files.get(name, page)) != page:
            pairs = zip(found.split(b"\n"), page.split(b"\n"), strict=False)
            line = next((number for number, (old, new) in enumerate(pairs, 1) if old != new), page.count(b"\n") + 1)
            yield _finding(f"{name}:{line}", "this page is not the one that the evidence gives when rendered again.")


def _differences(recorded: object, computed: object, tolerance: float) -> Iterator[Finding]:
    for at, old, new in islice(mismatches(recorded, computed, tolerance), _MOST_MISMATCHES):
        yield _finding(
            RECORD_FILE, f"{dotted(at)} is {json.dumps(old):.200}, but the evidence gives {json.dumps(new):.200}."
        )


def _finding(name: str, message: str) -> Finding:
    return Finding("report", message, f"{REPORT_FOLDER}/{name}")
