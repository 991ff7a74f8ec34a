"""Count the answers that a limit on length cut off. Their scores may measure the limit and not the model."""

from collections.abc import Collection, Iterable, Iterator

from troth.errors import counted
from troth.records.evidence import CellEvidence
from troth.records.expressions import ScoreTable
from troth.records.plan import CUT, Plan
from troth.records.results import CutAnswers
lazy from troth.auditors.statistics.evidence import Evidence


def cut_among(plan: Plan, evidence: Evidence, tables: Iterable[ScoreTable]) -> CutAnswers | None:
    """Of the generated answers that enter these tables, each counted once. None if there are none."""
    cut: dict[tuple[str, str], dict[int, int]] = {}
    for table in tables:
        if plan.counts_cuts(plan.phases[table.phase]) and (found := evidence.by_item(table, CUT)):
            cut.setdefault((table.phase, found[0]), {}).update(found[1])
    counts = [count for by_item in cut.values() for count in by_item.values()]
    return CutAnswers(cut=sum(counts), answers=len(counts) * len(evidence.seeds)) if counts else None


def cut_notes(plan: Plan, cells: Collection[CellEvidence]) -> Iterator[str]:
    for phase in filter(plan.counts_cuts, plan.phases.values()):
        marks = [mark for cell in cells if cell.cell.phase == phase.name for mark in cell.columns.get(CUT, ())]
        if cut := marks.count(1):
            yield (
                f"In {phase.name}, the model was cut off in {cut:,} of {counted(len(marks), 'answer')}, by "
                "`max_new_tokens` or the end of its context. What it had written by then was scored."
            )
