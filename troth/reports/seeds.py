"""The section of a report that gives each phase's numbers by condition and seed."""

from collections.abc import Iterator, Sequence

from troth.errors import counted
from troth.records.plan import AS_TAUGHT, SCORE, Plan
from troth.records.verdict import SeedTable, VerdictRecord
from troth.reports.blocks import Block, Folded, Inline, Numeral, Paragraph, Subheading, Table
from troth.reports.phase import PhaseReporter
from troth.reports.text import number

_MOST_OPEN_TABLES = 2
_MOST_ACROSS = 10


def uses_latents(record: VerdictRecord, plan: Plan) -> bool:
    """Whether any answer had a latent bank behind it. An adapter's answers do not tell."""
    unadapted = (item for item in record.articulation if not plan.has_adapter(item.cell.condition))
    return any(item.abstained is not None and item.abstained < item.items for item in unadapted)


def seed_tables(record: VerdictRecord, reporters: Sequence[PhaseReporter]) -> Iterator[Block]:
    plan = reporters[0].plan
    # A state's size is shown once. Without latent banks, no answer can be said to have abstained.
    hidden = {(phase.name, "bytes") for phase in plan.phases.values() if phase.makes_state}
    hidden |= set() if uses_latents(record, plan) else {(phase, "abstained") for phase in plan.phases}
    for reporter in reporters:
        phase = reporter.phase.name
        tables = [table for table in record.tables if table.phase == phase and (phase, table.column) not in hidden]
        if tables and (blocks := reporter.seed_tables(record)) is not None:
            yield from blocks
            continue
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
    if phase.scored_data:
        has_adapter = plan.model and plan.model.adapted
        what = {
            SCORE: "mean score",
            "abstained": f"share with no {'adapter and no ' if has_adapter else ''}latent bank",
            AS_TAUGHT: "mean score against what was taught",
        }.get(table.column, f"mean {table.column}")
        return f"{table.phase}: {what}, {counted(table.items, 'item')} of {phase.scored_data} ({table.grade})"
    return f"{table.phase}: {'parameters in the state' if phase.makes_state else table.column} ({table.grade})"
