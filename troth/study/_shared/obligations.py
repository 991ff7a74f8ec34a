"""What the study commands do only for a system that is tested on streams."""

from collections.abc import Iterable, Iterator
from typing import Any

from troth.errors import Exit, Finding, counted
from troth.ledger.sources import Folder
from troth.phases.obligations.evidence import FAILURES_FOLDER, StreamAnswers
from troth.phases.obligations.report import failure_logs
from troth.phases.obligations.verdicts import pooled, reason_for
from troth.records import limits
from troth.records.entries import Finish
from troth.records.evidence import CellEvidence
from troth.records.verdict import VerdictRecord
from troth.study._shared.frozen import FrozenStudy
from troth.study.outcome import Outcome

_MOST_ROWS_SHOWN = 12


def rehearsed(cells: Iterable[CellEvidence]) -> Outcome:
    results = pooled(cells)
    findings = tuple(
        Finding(each.field, f"{each.message}\n{_last_rows(each.log)}", f"obligations.{name}")
        for name, tested in results.items()
        for each in tested.counterexamples
    )
    return Outcome(
        f"The rehearsal broke {'an' if findings else 'no'} obligation. It gives no verdict.",
        status="failed" if findings else "complete",
        compliance="violated" if findings else "clean",
        findings=findings,
        notes=tuple(f"{name}: {reason_for(tested)}" for name, tested in results.items()),
        details={"checked": {name: tested.total.checked for name, tested in results.items()}},
        exit_code=Exit.VIOLATED if findings else Exit.DONE,
    )


def _last_rows(log: str) -> str:
    rows = log.splitlines()
    hidden = len(rows) - _MOST_ROWS_SHOWN
    return "\n".join([f"({counted(hidden, 'earlier row')})"] * (hidden > 0) + rows[-_MOST_ROWS_SHOWN:])


def write_failure_logs(folder: Folder, record: VerdictRecord) -> None:
    logs = failure_logs(record)
    for path in _logs_in(folder.names(FAILURES_FOLDER)) - set(logs):  # of the report before an amendment
        folder.remove(path)
    for path, content in logs.items():
        folder.write(path, content)


def altered_failure_logs(study: FrozenStudy) -> Iterator[Finding]:
    """The signed verdict record holds each log, so the files need no signature of their own."""
    finish = study.history.last(Finish)
    logs = failure_logs(study.record(finish)) if finish else {}
    for path in sorted(_logs_in(study.source.names(FAILURES_FOLDER)) | set(logs)):
        if study.source.read(path, limits.TEXT_BYTES) != logs.get(path):
            message = "this is missing, edited, or not a log of the signed verdict. `troth run` writes the logs again."
            yield Finding("report", message, path)


def _logs_in(paths: Iterable[str]) -> set[str]:
    return {path for path in paths if path.endswith(".jsonl")}


def replayable(evidence: CellEvidence, played: StreamAnswers) -> dict[str, Any]:
    """What a replay compares. The counts show an answer that was nudged across a tolerance finer than the replay's."""
    outputs: dict[str, Any] = {
        f"question {question} of stream {stream}": {"answer": value}
        for stream, own in enumerate(played.replies, 1)
        for question, (value, _) in enumerate(own, 1)
    }
    return outputs | {name: {"count of wrong answers": own.total.wrong} for name, own in evidence.obligations.items()}
