"""What the referee records of a system that was tested on streams."""

from typing import Annotated, Any, Literal

from pydantic import Field

from troth.records.fields import Digest, Record

MET = "MET"
VIOLATED = "VIOLATED"
UNCHECKED = "UNCHECKED"
FAILURES_FOLDER = "report/failures"

Latency = Annotated[float, Field(ge=0, lt=1e9)]
Timed = list[list[tuple[Any, Latency]]]
"""For each stream and each of its questions, the answer and its latency in seconds."""


class StreamAnswers(Record):
    """The streams are not kept, since the contract and the seed give them again."""

    streams: Digest
    replies: Timed


class Tally(Record):
    checked: int = 0
    wrong: int = 0
    late: int = 0

    def __add__(self, other: "Tally") -> "Tally":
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
