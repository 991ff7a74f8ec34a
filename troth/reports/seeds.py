"""The section of a report that gives each phase's numbers by condition and seed."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from troth.errors import counted
from troth.records.plan import AS_TAUGHT, SCORE, Plan
from troth.records.verdict import SeedTable, VerdictRecord
from troth.reports.blocks import Block, Folded, Inline, Numeral, Paragraph, Subheading, Table
from troth.reports.text import number

_MOST_OPEN_TABLES = 2
_MOST_ACROSS = 10


def seed_tables(record: VerdictRecord, plan: Plan) -> Iterator[Block]:
    if plan.obligations and record.tables:
        counts = [
            [t.column, t.grade, *(Numeral(number(x)) for row in t.rows.values() for x in row)] for t in record.tables
        ]
        yield Table(["Answers", "Grade", *(f"Seed {seed}" for seed in record.seeds)], counts)
        return
    # Of a learned state, the articulation audit has the bytes.
    shown = [t for t in record.tables if t.column == "parameters" or not plan.phases[t.phase].learn]
    for phase, group in groupby(shown, lambda table: table.phase):
        tables = list(group)
        others = [table for table in tables if table.column != SCORE and len(tables) > _MOST_OPEN_TABLES]
        yield from _by_seed([table for table in tables if table not in others], record, plan)
        if others:
            yield Subheading(f"{phase}: {counted(len(others), 'column')} by condition")
            yield Paragraph("Each is a mean over seeds. verdict.json has every seed.")
            yield from _by_condition(others)
            yield Folded(f"{phase}: these columns by seed", list(_by_seed(others, record, plan)))


def _by_seed(tables: list[SeedTable], record: VerdictRecord, plan: Plan) -> Iterator[Block]:
    for table in tables:
        yield Subheading(_title(table, plan))
        rows = [[name, *(Numeral(number(x)) for x in (*row, _mean(row)))] for name, row in table.rows.items()]
        yield from _in_strips(["Condition", *(f"Seed {seed}" for seed in record.seeds), "Mean"], rows, labels=1)


def _by_condition(tables: list[SeedTable]) -> Iterator[Table]:
    conditions = list(dict.fromkeys(name for table in tables for name in table.rows))
    rows = [
        [t.column, t.grade, *(Numeral(number(_mean(t.rows[name])) if name in t.rows else "") for name in conditions)]
        for t in tables
    ]
    return _in_strips(["Column", "Grade", *conditions], rows, labels=2)


def _in_strips(header: Sequence[str], rows: Sequence[Sequence[Inline]], labels: int) -> Iterator[Table]:
    """A wide table as several of even width that fit a page, each with the first `labels` columns."""
    figures = len(header) - labels
    width = -(-figures // -(-figures // _MOST_ACROSS)) if figures else 1
    for start in range(labels, len(header), width):
        strip = slice(start, start + width)
        yield Table([*header[:labels], *header[strip]], [[*row[:labels], *row[strip]] for row in rows])


def _mean(row: tuple[float | None, ...]) -> float | None:
    known = [value / len(row) for value in row if value is not None]
    return round(sum(known), 12) if len(known) == len(row) else None


def _title(table: SeedTable, plan: Plan) -> str:
    phase = plan.phases[table.phase]
    if phase.probe:
        has_adapter = plan.contract.model and plan.contract.model.adapter
        what = {
            SCORE: "mean score",
            "abstained": f"share with no {'adapter and no ' if has_adapter else ''}latent bank",
            AS_TAUGHT: "mean score against what was taught",
        }.get(table.column, f"mean {table.column}")
        return f"{table.phase}: {what}, {counted(table.items, 'item')} of {phase.probe} ({table.grade})"
    return f"{table.phase}: {'parameters in the state' if phase.learn else table.column} ({table.grade})"
