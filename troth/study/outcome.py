"""What every operation returns."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from troth.errors import Exit, Finding, TrothError
lazy from troth.reports.text import number

if TYPE_CHECKING:  # a record's class would load a lazy import
    from troth.records.results import Estimate, HypothesisResult
    from troth.records.verdict import Compliance, SeedTable, Status, VerdictRecord


_MOST_SCORES = 12

PathArgument = str | PathLike[str]
Progress = Callable[[str], None]

command_line: ContextVar[str | None] = ContextVar("command_line", default=None)
"""Set by the CLI, so that the ledger has the exact command."""


def quietly(_: str) -> None:
    """The default for `progress`."""


@dataclass(frozen=True)
class Outcome:
    summary: str
    status: Status = "complete"
    head: str | None = None
    integrity: Literal["ok", "failed"] = "ok"
    compliance: Compliance = "clean"
    verdicts: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, Estimate] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    next_step: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    """What only this operation reports."""
    exit_code: Exit = Exit.DONE

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "head": self.head,
            "integrity": self.integrity,
            "compliance": self.compliance,
            "verdicts": dict(self.verdicts),
            "metrics": {name: {"mean": m.mean, "low": m.low, "high": m.high} for name, m in self.metrics.items()},
            "findings": [asdict(finding) for finding in self.findings],
            "summary": self.summary,
            "notes": list(self.notes),
            "next_step": self.next_step,
            "exit_code": int(self.exit_code),
            **self.details,
        }


def failure(error: TrothError, head: str | None = None) -> Outcome:
    summaries = {Exit.INTEGRITY: "Integrity failed.", Exit.CRASHED: "Stopped by a crash."}
    return Outcome(
        summaries.get(error.exit_code, ""),
        status="failed",
        head=head,
        integrity="failed" if error.exit_code == Exit.INTEGRITY else "ok",
        findings=error.findings,
        exit_code=error.exit_code,
    )


def concluded(record: VerdictRecord, head: str) -> Outcome:
    violated = bool(record.findings)
    return Outcome(
        f"{record.name}: " + (f"{record.what_failed}." if violated else "the study is complete."),
        status=record.status,
        head=head,
        compliance=record.compliance,
        verdicts=record.verdicts,
        metrics=record.metrics,
        findings=(*record.findings, *record.deviations),
        notes=(*_last_scores(record), *map(str, record.caveats), *record.conclusions, *record.notes),
        details={
            "reasons": {name: _reason(result) for name, result in record.hypotheses.items()},
            "caveats": list(map(asdict, record.caveats)),
            "authorship": {
                n: result.authorship.model_dump() for n, result in record.hypotheses.items() if result.authorship
            },
            "cut": {name: result.cut.model_dump() for name, result in record.hypotheses.items() if result.cut},
        },
        exit_code=Exit.VIOLATED if violated else Exit.DONE,
    )


def _last_scores(record: VerdictRecord) -> list[str]:
    """A difference alone would hide a baseline that scores nothing."""
    table = next((table for table in reversed(record.tables) if table.column == "score"), None)
    if table is None or not 1 < len(table.rows) <= _MOST_SCORES:
        return []
    return [f"Scores in {table.phase}: {mean_scores(table)}."]


def mean_scores(table: SeedTable) -> str:
    known = {name: [value for value in row if value is not None] for name, row in table.rows.items()}
    return ", ".join(f"{name} {number(sum(row) / len(row) if row else None)}" for name, row in known.items())


def _reason(result: HypothesisResult) -> str:
    cut = result.cut.sentence if result.cut and result.cut.cut else ""
    wrote = result.authorship.sentence if result.authorship else ""
    return " ".join(filter(None, [result.reason, cut, result.caveat, wrote]))


def unconfirmed(outcome: Outcome, why: str, findings: Iterable[Finding]) -> Outcome:
    """This accuses nobody, and repeats no verdict. A violation on record stands all the same."""
    failed = replace(outcome, summary=f"The record verified, but {why}.", status="failed")
    failed = replace(failed, findings=(*findings, *outcome.findings), details={**outcome.details, "confirmed": False})
    return failed if outcome.exit_code == Exit.VIOLATED else replace(failed, verdicts={}, exit_code=Exit.CRASHED)
