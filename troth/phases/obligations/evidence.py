"""What the referee records of a system that was tested on streams."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from troth.errors import Finding, IntegrityError
from troth.records.evidence import CellEvidence, Observation
from troth.records.fields import Digest, Record
from troth.records.formats import first_fault
from troth.records.layout import FAILURES_FOLDER
from troth.records.results import Analysis

MET = "MET"
VIOLATED = "VIOLATED"
UNCHECKED = "UNCHECKED"


Latency = Annotated[float, Field(ge=0, lt=1e9)]
Timed = list[list[tuple[Any, Latency]]]
"""For each stream and each of its questions, the answer and its latency in seconds."""


class StreamAnswers(Observation):
    """The streams are not kept, since the contract and the seed give them again."""

    method = "stream_answers/1"
    streams: Digest
    replies: Timed
    cut: list[Annotated[int, Field(ge=0)]] = Field(default_factory=list)
    """If a model answered: for each stream, how many of its replies reached the limit on their length."""


class Tally(Record):
    checked: int = 0
    wrong: int = 0
    late: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(checked=self.checked + other.checked, wrong=self.wrong + other.wrong, late=self.late + other.late)


class Counterexample(Record):
    """The smallest stream found that shows a broken field."""

    field: Literal["duration", "fidelity", "update", "reset", "latency"]
    attack: str
    log: str
    """JSON Lines, with the system's answers."""
    line: int
    code: str
    message: str
    """The monitor's finding at that line. Its code can differ from `field`, which all the streams name together."""

    def path(self, obligation: str) -> str:
        return f"{FAILURES_FOLDER}/{obligation}.{self.field}.jsonl"


class ObligationResult(Record):
    """How a system fared on one obligation."""

    by_attack: dict[str, Tally]
    by_delay: dict[int, Tally]
    """By the nanoseconds from the first update to the question."""
    counterexamples: tuple[Counterexample, ...] = ()

    @property
    def total(self) -> Tally:
        return sum(self.by_attack.values(), Tally())


class ObligationResults(Observation):
    method = "obligations/1"
    results: dict[str, ObligationResult]
    cut: dict[str, int] = Field(default_factory=dict)
    """If a model answered: how many of its replies to each obligation were cut off."""


def results_in(evidence: CellEvidence) -> dict[str, ObligationResult]:
    return observed.results if (observed := evidence.observed(ObligationResults)) else {}


def recorded_results(record: Analysis) -> dict[str, ObligationResult]:
    try:
        return ObligationResults(results=record.obligations).results
    except ValidationError as error:
        message = f"its obligations are not as Troth writes them ({first_fault(error)})."
        raise IntegrityError(Finding("report", message, "report/verdict.json")) from None
