"""Verify the copy that a study keeps of another study's signed verdict."""

from collections.abc import Iterator

from troth.auditors.history import StudyHistory
from troth.errors import Finding
from troth.ledger.log import verify_log
from troth.records.entries import DependencyResult, Finish
from troth.records.layout import LOG_FILE


def check_dependencies(history: StudyHistory) -> Iterator[Finding]:
    for number, result in history.all(DependencyResult).items():
        if result.record is None:
            continue
        entries = verify_log(history.fetch(result.log), f"ledger/evidence/{result.log}").entries if result.log else []
        other = StudyHistory(entries, history.fetch, {})
        finish = other.last(Finish) if other.is_reported else None
        if finish is None or finish.record != result.record or entries[0].digest != result.freeze:
            message = f"the verdict on record for the study {result.name} is not one that its runner signed."
            yield Finding("dependency", message, f"{LOG_FILE}:{number}")
