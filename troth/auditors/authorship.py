"""Who wrote each side of a comparison, and who produced its answers."""

from collections import defaultdict
from collections.abc import Collection

from troth.errors import listed
from troth.records.cells import Cell
from troth.records.expressions import Calibrated, ScoreTable
from troth.records.plan import PhasePlan, Plan
from troth.records.results import Author, Authorship, CalibratedValues

_AUTHORS = {
    "PI": "the code that the PI froze",
    "both": "frozen code, on a state that the agent's code learned",
    "agent": "the agent's code",
    "import": "runs made outside Troth",
}
_PRODUCERS = {"model": "the referee's model", "subject": "the subject's code", "import": "imported logs"}


def authorship(plan: Plan, tables: Collection[ScoreTable], calibrated: CalibratedValues) -> Authorship | None:
    """Of the tables that a hypothesis reads."""
    found: dict[str, set[Author]] = defaultdict(set)
    producers = set()
    for table in tables:
        phase, named = plan.phases[table.phase], table.condition
        name = str(calibrated.get(named.name, "")) if isinstance(named, Calibrated) else named
        for condition in (condition for condition in plan.expand([name]) if condition in plan.conditions):
            found[condition].add(_author(plan, phase, condition))
        is_generated = plan.model is not None and phase.scores_answers and table.spec.grade == "measured"
        producers.add("model" if is_generated else "subject" if phase.has_cells else "import")
    if not found:
        return None
    authors = {
        name: next(a for a in reversed(_AUTHORS) if a in found[name]) for name in plan.conditions if name in found
    }
    sides = [(listed(n for n in authors if authors[n] == author), words) for author, words in _AUTHORS.items()]
    produced = [producer for producer in _PRODUCERS if producer in producers]
    sentence = (
        f"Who wrote each side: {'; '.join(f'{names}: {words}' for names, words in sides if names)}. "
        f"The results came from {' and '.join(_PRODUCERS[producer] for producer in produced)}."
    )
    return Authorship.model_validate({"conditions": authors, "answers": produced, "sentence": sentence})


def _author(plan: Plan, phase: PhasePlan, condition: str) -> Author:
    if not phase.has_cells:
        return "import"
    cell = plan.cell(phase, condition, plan.seeds[0])
    if not plan.has_frozen_code(cell.condition):
        return "agent"
    return "PI" if is_all_frozen(plan, cell) else "both"


def is_all_frozen(plan: Plan, cell: Cell) -> bool:
    """Whether a cell runs the frozen code, on states that only the frozen code has learned."""
    swap = plan.condition(cell.condition).swap
    sources = filter(None, [cell.condition, swap.donor if swap else None, plan.phases[cell.phase].control])
    learned = [earlier for name in sources for earlier in plan.lineage(cell._replace(condition=name))]
    return all(plan.has_frozen_code(each.condition) for each in (cell, *learned))
