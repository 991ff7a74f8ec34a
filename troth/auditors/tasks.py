"""A cell, with the earlier cells and values that it depends on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from troth.records.cells import Cell
from troth.records.evidence import CellEvidence, Intervention, StateObservation
from troth.records.plan import Plan
from troth.records.results import CalibratedValues
lazy from troth.auditors.interventions import intervene


@dataclass(frozen=True)
class Task:
    cell: Cell
    calibrated: CalibratedValues
    learned: CellEvidence | None
    """The cell that learned the state which this one starts from."""
    donor: CellEvidence | None
    """The cell whose tensors are swapped into that state."""
    control: CellEvidence | None = None
    """The cell whose state carries the streams that replace this one's channels."""
    cache_key: str = "0" * 64
    """A result stands for as long as this digest does."""
    code: str = ""
    """The snapshot of the code that the cell runs."""
    packages: str | None = None
    """A digest of the installed packages that it imports."""

    @property
    def state(self) -> StateObservation | None:
        return self.learned.state if self.learned else None

    @property
    def teacher(self) -> Cell | None:
        """The cell whose lessons the answers should follow."""
        source = self.donor or self.learned
        return source.cell if source else None

    @property
    def raw_traces(self) -> int:
        states = (source.state for source in (self.learned, self.donor) if source)
        return len({lesson for state in states if state for trace in state.traces for lesson in trace.lessons})

    def given_state(self, plan: Plan, fetch: Callable[[str], bytes]) -> tuple[bytes, Intervention | None]:
        """The state that the subject gets. Raises ValueError where the condition's intervention cannot be made."""
        state, donor = (
            fetch(source.state.file) if source and source.state else b"" for source in (self.learned, self.donor)
        )
        condition = plan.condition(self.cell.condition)
        if not (condition.zero or condition.swap):
            return state, None
        return intervene(condition, state, donor)

    def intervention(self, plan: Plan, fetch: Callable[[str], bytes]) -> Intervention | None:
        """It reads no state if there is none to make."""
        condition = plan.condition(self.cell.condition)
        return self.given_state(plan, fetch)[1] if condition.zero or condition.swap else None

    @property
    def sources(self) -> list[list[str]]:
        """The cache key and state of each cell that this one builds on."""
        cells = (self.learned, self.donor, self.control)
        return [[cell.cache_key, cell.state.file] for cell in cells if cell and cell.state]


def task_for(
    plan: Plan, cell: Cell, seeds: Sequence[int], done: Mapping[Cell, CellEvidence], calibrated: CalibratedValues
) -> Task:
    def learned_by(condition: str, seed: int) -> CellEvidence | None:
        source = plan.state_source(Cell(cell.phase, condition, seed))
        return done[source] if source else None

    swap, control = plan.condition(cell.condition).swap, plan.phases[cell.phase].control
    donor = learned_by(swap.donor, seeds[(seeds.index(cell.seed) + swap.next_seed) % len(seeds)]) if swap else None
    return Task(
        cell,
        calibrated,
        learned_by(cell.condition, cell.seed),
        donor,
        learned_by(control, cell.seed) if control else None,
    )
