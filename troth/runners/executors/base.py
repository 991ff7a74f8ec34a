"""What an executor is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from troth.auditors.tasks import Task
from troth.errors import Finding
from troth.records.entries import Machine, Pins
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import PhasePlan, Plan
from troth.runners.data_folders import DataFolder
from troth.tables.dataset import DataSet

if TYPE_CHECKING:  # a record's class would load a lazy import
    from troth.auditors.history import StudyHistory


@dataclass(frozen=True)
class RunInputs:
    plan: Plan
    pins: Pins
    code: Mapping[str, bytes]
    study: Path
    """What the contract's relative paths start from."""
    data: Mapping[str, DataSet]
    """May gain sealed data sets as they are opened."""
    fetch: Callable[[str], bytes]
    purpose: Literal["run", "rehearsal", "replay"] = "run"
    model_folder: Path | None = None
    """Where the model is, if not where the contract says."""
    folders: Mapping[str, DataFolder] | None = None
    """The data folders, if they have been found already."""
    frozen_code: Mapping[str, bytes] = field(default_factory=dict)
    unseal_folder: Callable[[str], Mapping[str, bytes]] | None = None
    """Gives a sealed folder's files. Without it, an open folder stands in."""

    @classmethod
    def of(cls, history: StudyHistory, code: Mapping[str, bytes], study: Path, **others: Any) -> Self:
        plan, pins = history.version.plan, history.version.pins
        frozen = history.code(pins.frozen_code.snapshot) if pins.frozen_code else {}
        return cls(plan, pins, code, study, history.data, history.fetch, frozen_code=frozen, **others)


@dataclass(frozen=True)
class ExecutorOptions:
    jobs: int | None = None
    progress: Callable[[str], None] = lambda _: None
    address: Any = None
    """Of a cluster."""
    history: StudyHistory | None = None
    """To check results that come from elsewhere."""
    private: tuple[Path, ...] = ()
    """Places that no subject may be able to read."""


@dataclass(frozen=True)
class CellResult:
    """A finished cell. Its evidence names its transcript once the caller has stored that."""

    task: Task
    evidence: CellEvidence
    transcript: Transcript
    state: bytes | None = None
    printed: str = ""
    seconds: float = 0
    machine: Machine | None = None
    """Where it ran, if on a cluster."""

    @property
    def violations(self) -> list[Finding]:
        return self.evidence.violations


class Executor(ABC):
    """Runs cells."""

    @abstractmethod
    def __init__(self, inputs: RunInputs, options: ExecutorOptions) -> None: ...

    @classmethod
    def refuse_unfit(cls, phases: Sequence[PhasePlan]) -> None:
        """Raise UsageError if one of the phases that are left cannot run here."""
        return

    @abstractmethod
    def start(self) -> Machine: ...

    @abstractmethod
    def run(self, tasks: Sequence[Task]) -> Generator[CellResult]:
        """Results as cells finish. Closing the iterator, or a cell's crash, kills the cells that are left."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
