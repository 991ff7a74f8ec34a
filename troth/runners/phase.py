"""What a phase kind tells the referee. Each kind's answer is in its `run.py`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from troth.auditors.tasks import Task
from troth.errors import Finding
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import PhasePlan, Plan
from troth.registry import phase_part
from troth.runners.executors.base import CellResult
from troth.tables.dataset import DataSet
lazy from troth.auditors.history import StudyHistory
lazy from troth.ledger.writer import Ledger
lazy from troth.runners.referee import Referee

if TYPE_CHECKING:
    from troth.phases.imports.matching import ImportSummary


class Rehearsed(NamedTuple):
    """What a rehearsal's cells showed, if their kind has more to say than the guards do."""

    summary: str
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    details: dict[str, Any]


class PhaseRunner:
    def __init__(self, plan: Plan, phase: PhasePlan) -> None:
        self.plan, self.phase = plan, phase

    @property
    def handler(self) -> str | None:
        """MODULE:NAME of the function that does this phase's jobs inside a worker."""
        return None

    def call(self, task: Task, referee: Referee) -> Any:
        """Have workers do a cell's work. Several cells do this side by side."""
        raise NotImplementedError

    def judge(self, task: Task, called: Any, referee: Referee) -> CellResult:
        """Turn what `call` gave into evidence. One cell does this at a time, and may use the model."""
        raise NotImplementedError

    def outputs(self, evidence: CellEvidence, transcript: Transcript, state: bytes | None) -> dict[str, dict[str, Any]]:
        """What a replay compares, by item."""
        return {"the cell": {name: values[0] for name, values in evidence.columns.items()}}

    @property
    def coarse_outputs(self) -> tuple[str, ...]:
        """Those whose last digits even the number of threads can move."""
        return ()

    def is_opaque(self, item: str) -> bool:
        """Whether an item of `outputs` could differ for no reason that matters, as a file with a date in it does."""
        return False

    def confirmed(self, recorded: CellEvidence, replayed: CellEvidence) -> CellEvidence:
        """The evidence by which a replay's verdict is judged."""
        return replayed

    def check_state(self, evidence: CellEvidence, referee: Referee) -> None:
        """In a replay, raise IntegrityError if the model finds more in a recorded state than the record says."""

    def replies(self, task: Task, referee: Referee) -> list[dict[str, Any]]:
        """If the phase scores answers: what the subject's code gives for each item, with no model and no guard."""
        raise NotImplementedError

    def stand_in(self, rows: DataSet) -> DataSet | None:
        """Open rows, made fit to take the place of this phase's sealed data in a rehearsal. None if they cannot be."""
        return rows

    def rehearsed(self, cells: Iterable[CellEvidence]) -> Rehearsed | None:
        return None

    def collect(self, history: StudyHistory, ledger: Ledger, study: Path, code: str) -> None:
        """Put on record the results that a phase waits for, as far as there are any."""

    def preview(
        self, study: Path, data: Mapping[str, DataSet], history: StudyHistory | None, is_as_frozen: bool
    ) -> ImportSummary | None:
        """What `collect` would find now."""
        return None


def runner_of(plan: Plan, phase: PhasePlan) -> PhaseRunner:
    return phase_part(phase.method, "run", PhaseRunner)(plan, phase)
