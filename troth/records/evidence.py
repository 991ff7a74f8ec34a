"""What the referee records about one cell."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError

from troth.errors import Finding, IntegrityError
from troth.records.calls import Call
from troth.records.cells import Cell
from troth.records.fields import Digest, Record, Stored
from troth.records.formats import Versioned, first_fault

NOT_FINITE = {"not_finite": True}
"""Stands in a transcript for an answer that held NaN or infinity."""
SEALED_ANSWERS = "sealed_answers"
"""The one guard that is always on."""

TraceForm = Literal["bytes", "token ids", "features", "values"]


class Check(Record):
    """What one guard found in one place, and how many things it looked at."""

    checked: int
    findings: tuple[Finding, ...] = ()


class Trace(Record):
    """Lessons that were found in one tensor of a state, in one form."""

    form: TraceForm
    tensor: str
    lessons: tuple[str, ...]
    """Each as FILE:LINE."""


class StateObservation(Record):
    file: Stored
    torch_tensors: tuple[str, ...]
    """The tensors that go back to the subject as torch tensors. The rest go back as numpy arrays."""
    digests: dict[str, str]
    """Of each tensor, by name."""
    parameters: int
    bytes: int
    name_bytes: int
    lessons_searched: int
    traces: tuple[Trace, ...]

    @property
    def columns(self) -> dict[str, list[float | None]]:
        return {"parameters": [float(self.parameters)], "bytes": [float(self.bytes)]}

    @property
    def raw_traces(self) -> int:
        return len({lesson for trace in self.traces for lesson in trace.lessons})


class Intervention(Record):
    """What the referee did to a state before it was probed."""

    kind: Literal["zeroed", "swapped"]
    changed: tuple[str, ...]
    untouched: tuple[str, ...]


class Observation(Record):
    """What one feature adds to a cell's evidence or transcript."""

    method: ClassVar[str]


class _Envelope(Versioned):
    observations: dict[str, Any] = Field(default_factory=dict)
    """By the method of each."""

    def observed[O: Observation](self, kind: type[O]) -> O | None:
        if kind.method not in self.observations:
            return None
        try:
            return kind.model_validate(self.observations[kind.method])
        except ValidationError as error:
            message = f"the observation {kind.method} is not one that Troth wrote ({first_fault(error)})."
            raise IntegrityError(Finding("evidence", message, "ledger/evidence")) from None

    def adding(self, *observations: Observation | None, **fields: Any) -> Self:
        added = {new.method: new.model_dump(mode="json") for new in observations if new}
        return self.model_copy(update={"observations": self.observations | added, **fields})


class Transcript(_Envelope):
    """The parts of a cell's evidence that can show its data. Items are in the order of the data file."""

    ids: list[str] = Field(default_factory=list)
    answers: list[Any] = Field(default_factory=list)
    calls: list[Call] = Field(default_factory=list)
    frame: tuple[str, ...] = ()
    """The text that the chat template puts around a prompt."""
    log: list[dict[str, float | str | None]] = Field(default_factory=list)


class CellEvidence(_Envelope):
    cell: Cell
    cache_key: Digest
    transcript: Stored = f"{'0' * 64}.json"
    """It ends in .age where Troth 0.1 encrypted it."""
    columns: dict[str, list[float | None]] = Field(default_factory=dict)
    """Scores and other numbers, by name. None stands for a number that was not finite."""
    answers: Digest | None = None
    """Equal for two cells that gave the same answers. It is salted with the data, which it must not give away."""
    state: StateObservation | None = None
    """The state that the cell learned."""
    intervention: Intervention | None = None
    checks: dict[str, Check] = Field(default_factory=dict)

    @property
    def violations(self) -> list[Finding]:
        return [finding for check in self.checks.values() for finding in check.findings]
