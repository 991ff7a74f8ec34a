"""What a run and the executors on its workers say to each other. No message has a place for a key."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from troth.auditors.tasks import Task
from troth.errors import Finding, IntegrityError, TrothError, UsageError, WorkerError
from troth.records.canonical import digest, sha256
from troth.records.cells import Cell
from troth.records.entries import Machine, Pins
from troth.records.evidence import CellEvidence, Transcript
from troth.records.fields import Record
from troth.records.plan import Plan
from troth.runners.workers.pool import CellError, CrashCause
from troth.tables.dataset import DataSet


def whole_build() -> str:
    """A digest of Troth's own code."""
    package = Path(__file__).parents[3]
    return digest({path.relative_to(package).as_posix(): sha256(path.read_bytes()) for path in package.rglob("*.py")})


@dataclass(frozen=True)
class Invitation:
    """All that a remote executor needs to be tested. It holds no data, since the worker may yet be refused."""

    plan: Plan
    pins: Pins
    code: Mapping[str, bytes]
    frozen_code: Mapping[str, bytes]
    study: Path
    evidence: Mapping[str, bytes]
    """The scorers, and the listings of the data folders."""
    private: tuple[Path, ...]
    """Places that a shared file system must not show to the subject."""


@dataclass(frozen=True)
class Delivery:
    name: str
    data: DataSet


@dataclass(frozen=True)
class CellRequest:
    task: Task
    states: Mapping[str, bytes]


Message = Invitation | Delivery | CellRequest


class Fault(Record):
    """An error as text, so that dask neither logs a cell's data nor pickles a traceback."""

    kind: Literal["usage", "integrity", "crash"]
    findings: tuple[Finding, ...]
    of_subject: tuple[str, str, CrashCause] | None = None
    """The summary, detail and cause of a cell's own crash."""

    @classmethod
    def of(cls, error: TrothError) -> Self:
        if isinstance(error, CellError):
            return cls(kind="crash", findings=error.findings, of_subject=(error.summary, error.detail, error.cause))
        if isinstance(error, UsageError | IntegrityError):
            return cls(kind="usage" if isinstance(error, UsageError) else "integrity", findings=error.findings)
        return cls(kind="crash", findings=error.findings)

    def error(self, worker: str, cell: Cell | None = None) -> TrothError:
        if cell and self.of_subject:
            return CellError(cell, *self.of_subject)
        kind = {"usage": UsageError, "integrity": IntegrityError, "crash": WorkerError}[self.kind]
        return kind(
            *(Finding(f.code, f.message, f"the worker {worker}, {f.where}".rstrip(", ")) for f in self.findings)
        )


class Finished(Record):
    evidence: CellEvidence
    transcript: Transcript
    printed: str
    seconds: float


class RemoteReply(Record):
    """It travels as JSON, beside the state that a cell learned. With no machine and no fault, its executor is gone."""

    machine: Machine | None = None
    finished: Finished | None = None
    fault: Fault | None = None
