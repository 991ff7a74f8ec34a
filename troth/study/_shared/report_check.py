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
from troth.records.entries import Finish
from troth.records.fields import dotted
from troth.records.layout import RECORD_FILE, REPORT_FOLDER
from troth.records.verdict import VerdictRecord
from troth.registry import REPORT
from troth.study._shared.attachments import altered_attachments
from troth.study._shared.frozen import FrozenStudy
lazy from troth.reports.pages import render_pages

_TOLERANCE = 1e-9
_MOST_MISMATCHES = 10
_ALIKE_IN_EVERY_WORDING: dict[str, Any] = {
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


def unsigned_files(study: FrozenStudy) -> Iterator[Finding]:
    """Where the report's files, and those that copy from it, are not what the runner signed."""
    yield from study.unsigned_report()
    if (log := study.dated_log) and study.source.read(log, limits.TEXT_BYTES) not in (
        None,
        study.report_files().get("report.md"),
    ):
        yield Finding("report", "this dated log is not a copy of report/report.md.", log)
    if study.history.all(Finish):
        yield from altered_attachments(study)


def wrong_numbers(study: FrozenStudy, finish: Finish, computed: VerdictRecord) -> Iterator[Finding]:
    """Where the verdict record, in the ledger or in the report, is not what the evidence gives."""
    stored = study.history.fetch(finish.record)
    recorded = study.record(finish)
    if finish.report == REPORT:  # as it is stored, so that no key can be slipped in
        is_newer = recorded.is_newer and study.at_last_finish.entries[-1].entry.is_newer  # the audit says so then
        as_read = recorded.model_dump(mode="json") if is_newer else json.loads(stored)
        pair = [as_read, computed.model_dump(mode="json") | {"format": recorded.format}]
    else:
        pair = [record.model_dump(mode="json", include=_ALIKE_IN_EVERY_WORDING) for record in (recorded, computed)]
    yield from _differences(pair[0], pair[1], _TOLERANCE)
    if (published := study.report_files().get(RECORD_FILE, stored)) != stored:
        found = []
        if len(published) < len(stored) + limits.MB:  # anything larger could fill the memory, and is no edit
            with suppress(ValueError, RecursionError):
                found = list(_differences(json.loads(published), json.loads(stored), 0))
        yield from found or [_finding(RECORD_FILE, "this is not the verdict record that the ledger holds.")]


def wrong_pages(
    study: FrozenStudy, history: StudyHistory, progress: StudyProgress, finish: Finish
) -> Iterator[Finding]:
    files = study.report_files()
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
