"""The section of a report that accounts for every imported run, and what an import leaves unproved."""

import json
from collections.abc import Iterable, Iterator

from troth.phases.imports.matching import ImportSummary, MatchedRun
from troth.phases.imports.runs import time_of
from troth.records.plan import Plan
from troth.reports.blocks import Block, Bullets, Code, Inline, Numeral, Paragraph, Subheading, Table
from troth.reports.text import number

_MOST_RUNS = 2_000


def imported_runs(plan: Plan, accounts: Iterable[ImportSummary]) -> Iterator[Block]:
    for account in accounts:
        spec = plan.phases[account.phase].imports
        assert spec is not None
        yield Subheading(f"{account.phase}: {spec.source} ({spec.format})")
        yield Paragraph(f"{account.tally} Every number is declared. Times are in UTC, by the source's own clock.")
        if spec.exclude:
            yield Bullets([[f"The rule {name} excludes ", Code(json.dumps(own))] for name, own in spec.exclude.items()])
        first = next(iter(spec.numbers))
        lines = sorted(account.lines, key=lambda line: line.cell is None)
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


def limits_of_imports(accounts: Iterable[ImportSummary]) -> Iterator[str]:
    for account in accounts:
        yield (
            f"That the numbers of {account.phase} are true. Other tools declared them: Troth saw no code, model or "
            "answer behind them, no guard watched those runs, and a replay cannot run them again."
        )
        yield (
            f"That the source of {account.phase} held every run, as it happened. A run that was logged elsewhere, or "
            "removed or edited before it was first read, does not show. Start times and labels are the source's word, "
            "and whoever holds the runner's key can sign invented ones."
        )
        if account.unchecked:
            yield f"That the runs had the planned {', '.join(account.unchecked)}: not every counted run logs this."
