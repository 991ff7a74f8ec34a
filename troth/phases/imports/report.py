"""The section of a report that accounts for every imported run, and what an import leaves unproved."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from troth.auditors.progress import StudyProgress
from troth.phases.imports.matching import ImportSummary, MatchedRun
from troth.phases.imports.runs import time_of
from troth.reports.blocks import Block, Bullets, Code, Inline, Numeral, Paragraph, Subheading, Table
from troth.reports.phase import PhaseReporter
from troth.reports.text import number
from troth.tables.dataset import DataSet

_MOST_RUNS = 2_000


class ImportReporter(PhaseReporter):
    def sections(self, progress: StudyProgress) -> dict[str, Iterable[Block]]:
        summary = progress.imports.get(self.phase.name)
        return {"Imported runs": _runs(summary)} if summary else {}

    def limits_of_proof(self, progress: StudyProgress) -> Iterable[str]:
        summary = progress.imports.get(self.phase.name)
        return _limits(summary) if summary else ()

    def items(self, progress: StudyProgress, data: Mapping[str, DataSet]) -> Iterator[dict[str, Any]]:
        """The ledger has an imported item's id and numbers, and no answer."""
        if (summary := progress.imports.get(self.phase.name)) is None:
            return
        source = data[summary.spec.data] if summary.spec.data else None
        rows = dict(zip(source.ids, source.rows, strict=True)) if source else {}
        for cell, run in summary.counted.items():
            for index, name in enumerate(run.items or ()):
                asked = {field: rows[name].get(field) for field in ("input", "expected") if name in rows}
                numbers = {column: values[index] for column, values in run.numbers.items()}
                yield numbers | cell._asdict() | {"id": name, **asked, "run": run.name}

    def terms(self) -> Mapping[str, Any]:
        return {key: value for key, value in self.phase.settings.items() if key != "terms"}


def _runs(summary: ImportSummary) -> Iterator[Block]:
    spec = summary.spec
    yield Subheading(f"{summary.phase}: {spec.source} ({spec.format})")
    yield Paragraph(f"{summary.tally} Every number is declared. Times are in UTC, by the source's own clock.")
    if spec.exclude:
        yield Bullets([[f"The rule {name} excludes ", Code(json.dumps(rule))] for name, rule in spec.exclude.items()])
    first = next(iter(spec.numbers))
    lines = sorted(summary.lines, key=lambda line: line.cell is None)
    header = ["Run", "Cell", "Started", f"Mean {first}" if spec.items else first, "Outcome"]
    yield Table(header, [_row(line, first) for line in lines[:_MOST_RUNS]], stacks=True)
    if len(lines) > _MOST_RUNS:
        yield Paragraph(f"And {len(lines) - _MOST_RUNS:,} more, which troth status --json lists.")


def _row(line: MatchedRun, column: str) -> list[Inline]:
    run, values = line.run, line.run.numbers.get(column, [])
    known = [value / len(values) for value in values if value is not None]
    said = [f"{line.outcome[0].upper()}{line.outcome[1:]}."]
    said += ["It is marked deleted."] * run.deleted + [f"It {line.since} after it was read."] * bool(line.since)
    return [
        Code(run.name),
        f"{line.cell.condition}, seed {line.cell.seed}" if line.cell else "none",
        Numeral("unknown" if run.started is None else time_of(run.started)),
        Numeral(number(sum(known) if len(known) == len(values) else None) if values else ""),
        " ".join(said),
    ]


def _limits(summary: ImportSummary) -> Iterator[str]:
    yield (
        f"That the numbers of {summary.phase} are true. Other tools declared them: Troth saw no code, model or "
        "answer behind them, no guard watched those runs, and a replay cannot run them again."
    )
    yield (
        f"That the source of {summary.phase} held every run, as it happened. A run that was logged elsewhere, or "
        "removed or edited before it was first read, does not show. Start times and labels are the source's word, "
        "and whoever holds the runner's key can sign invented ones."
    )
    if summary.unchecked:
        yield f"That the runs had the planned {', '.join(summary.unchecked)}: not every counted run logs this."
