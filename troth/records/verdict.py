"""report/verdict.json. It holds no clock time and no attempt, so a resumed run gives the same bytes."""

from typing import Literal

from troth.errors import Finding
from troth.records.analysis import Grade
from troth.records.cells import Cell
from troth.records.fields import Digest, Record, Seed
from troth.records.formats import Versioned
from troth.records.results import Analysis, RuleResult

Status = Literal["complete", "waiting", "failed"]
Compliance = Literal["clean", "deviated", "violated"]


class SeedTable(Record):
    """One column of one phase: for each condition, the mean over items at each seed."""

    phase: str
    column: str
    grade: Grade
    items: int
    rows: dict[str, tuple[float | None, ...]]


class GuardTotal(Record):
    checked: int
    unit: str
    grade: str
    violations: int


class Articulation(Record):
    """What stood behind the answers of one probed cell. Its transcript has each item's prompt."""

    cell: Cell
    items: int
    abstained: int | None
    raw_traces: int
    persistent_bytes: int
    model_digest: Digest | None


class EarlierVerdicts(Record):
    """The verdicts under the contract as it stood before an amendment."""

    before_amendment: int
    contract: Digest
    verdicts: dict[str, str]


class VerdictRecord(Analysis, Versioned):
    name: str
    contract: Digest
    status: Status
    compliance: Compliance
    verdicts: dict[str, str]
    earlier: tuple[EarlierVerdicts, ...]
    deviations: tuple[Finding, ...]
    caveats: tuple[Finding, ...] = ()
    seeds: tuple[Seed, ...]
    gates: dict[str, RuleResult]
    calibrated: dict[str, float | str]
    tables: tuple[SeedTable, ...]
    guards: dict[str, GuardTotal]
    articulation: tuple[Articulation, ...]

    @property
    def what_failed(self) -> str:
        """If there are findings."""
        return (
            "the system broke an obligation"
            if "VIOLATED" in self.verdicts.values()
            else "a guard or the evidence failed"
        )
