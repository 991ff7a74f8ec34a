"""A cell with all that it depends on, and the digest of that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from troth.auditors.interventions import intervene
from troth.records.canonical import digest
from troth.records.entries import Pins
from troth.records.evidence import CellEvidence, Intervention, StateObservation
from troth.records.plan import Cell, Plan
from troth.records.results import Calibrated


@dataclass(frozen=True)
class Task:
    cell: Cell
    calibrated: Calibrated
    learned: CellEvidence | None
    """The cell that learned the state which this one starts from."""
    donor: CellEvidence | None
    """The cell whose tensors are swapped into that state."""
    control: CellEvidence | None = None
    """The cell whose state carries the streams that replace this one's channels."""
    basis: str = "0" * 64
    """A result stands for as long as this digest does."""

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
        own, donor = (
            fetch(source.state.file) if source and source.state else b"" for source in (self.learned, self.donor)
        )
        return intervene(plan.spec(self.cell.condition), own, donor)


def task_for(
    plan: Plan, cell: Cell, seeds: Sequence[int], done: Mapping[Cell, CellEvidence], calibrated: Calibrated
) -> Task:
    sources = next(reversed(plan.lineage(cell)), None), plan.donor(cell, seeds), plan.control(cell)
    learned, donor, control = (done[source] if source else None for source in sources)
    return Task(cell, calibrated, learned, donor, control)


def basis_of(plan: Plan, pins: Pins, code: str, task: Task) -> str:
    contract, cell = plan.contract, task.cell
    phase = plan.phases[cell.phase]
    named = (source for at, source in plan.named_fields if phase.probe or at[0] == "vocabulary")
    read = {phase.data, *(source.partition(".")[0] for source in named)} & set(plan.open_data(phase.name))
    scorers = {path: file for path, file in pins.files.items() if path.endswith(".py")}
    model = contract.model and _settings(contract.model, "id", "revision", "in_place_of")
    return digest(
        {
            "cell": cell,
            "code": code,
            "sources": [
                [own.basis, own.state.file] for own in (task.learned, task.donor, task.control) if own and own.state
            ],
            "calibrated": task.calibrated,
            "params": plan.params.get(cell.condition, contract.params),
            "condition": _settings(plan.spec(cell.condition), "params", "sweep"),
            "phase": _settings(phase, "conditions"),
            "columns": sorted(plan.columns(phase)),
            "data": {
                str(name): [pins.data[str(name)].digest, _settings(contract.data[str(name)], "public", "cluster")]
                for name in read
            },
            "scores": phase.probe and [{name: _settings(score) for name, score in plan.scores.items()}, scorers],
            "guards": {name: _settings(guard, "conditions") for name, guard in plan.guards(cell.condition).items()},
            "model": pins.model and [pins.model.digest, model],
            "vocabulary": [_settings(word) for word in contract.vocabulary],
            "threads": contract.limits.threads,
        }
        | ({"folders": {name: pin.listing for name, pin in pins.folders.items()}} if pins.folders else {})
    )


def _settings(section: BaseModel, *without: str) -> Any:
    """Without defaults, so that keys which later versions add leave the digest as it was."""
    return section.model_dump(mode="json", exclude_defaults=True, exclude=set(without))
