"""What a guard is shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from troth.records.evidence import CellEvidence, Check, StateObservation, Transcript
from troth.records.plan import Plan
from troth.tables.dataset import DataSet

MOST_FINDINGS = 10
"""For one guard in one cell. The first few say all that is needed, and the transcript has the rest."""


@dataclass(frozen=True)
class GuardContext:
    plan: Plan
    evidence: CellEvidence
    transcript: Transcript
    data: Mapping[str, DataSet]
    inherited: StateObservation | None = None
    """The state that the cell started from."""

    @property
    def hides_data(self) -> bool:
        """Whether findings, which are published, must not quote the data."""
        contract = self.plan.contract
        opened = self.plan.open_data(self.evidence.cell.phase)
        return contract.reveal == "never" and any(contract.data[name].sealed for name in opened)

    def where(self, index: int | None = None) -> str:
        cell = self.evidence.cell
        if index is None:
            return str(cell)
        return f"{cell}, row {index + 1}" if self.hides_data else f"{cell}, item {self.transcript.ids[index]}"


@dataclass(frozen=True)
class GuardKind:
    check: Callable[[Any, GuardContext], Check]
    """Takes the guard's section of the contract."""
    unit: str
    """What its count counts."""
    grade: str = "measured"
    grade_without_model: str | None = None

    def grade_in(self, plan: Plan) -> str:
        return self.grade if plan.contract.model else self.grade_without_model or self.grade
