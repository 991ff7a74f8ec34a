"""What the analysis takes and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import Field

from troth.errors import Finding, counted
from troth.records.analysis import Grade
from troth.records.fields import Record
from troth.records.plan import SCORE

if TYPE_CHECKING:  # a record's class would load a lazy import
    import numpy as np
    from numpy.typing import NDArray


INVALID = "INVALID"
BLOCKED = "BLOCKED"
INCONCLUSIVE = "INCONCLUSIVE"
REFUTE = "REFUTE"

CalibratedValues = Mapping[str, float | str]


class TableKey(NamedTuple):
    """Names a table of numbers, seeds x items."""

    phase: str
    condition: str
    column: str = SCORE


class LookTaken(NamedTuple):
    method: str
    shares: tuple[float, ...]
    """Of the whole evidence, at each registered look. The last is 1."""
    number: int


@dataclass(frozen=True)
class Observations:
    """The numbers of the phases that have finished."""

    seeds: Sequence[int]
    tables: Mapping[TableKey, NDArray[np.float64]]
    """Seeds x items, or seeds x 1 where a column is not per item. NaN stands for a number that was not finite."""
    labels: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    """By data set and field, each item's value as text: for the cluster field and the fields that are sliced by."""
    calibrated: CalibratedValues = field(default_factory=dict)
    look: LookTaken | None = None
    scored: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    """For a data set that is scored part by part, which items have scores so far."""


class Estimate(Record):
    """A number with its interval. A bound that the evidence cannot give is None."""

    mean: float | None
    low: float | None
    high: float | None


class MetricResult(Estimate):
    expression: str
    grade: Grade
    method: str
    """How the interval was found and what it covers, in words."""
    per_seed: tuple[float | None, ...] = ()
    thresholds: tuple[float, ...] = ()
    """The constants that rules compare it with, for charts."""


class SurfaceRow(Record):
    label: str
    cells: tuple[Estimate | None, ...]
    """One for each column. None where no item falls in it. One whose evidence failed has no mean."""
    supported: str | None = None
    """The last column up to which every lower bound reaches the surface's floor, where the columns are numbers."""


class Panel(Record):
    """A surface's rows against one field or variable."""

    across: str
    columns: tuple[str, ...]
    rows: tuple[SurfaceRow, ...]
    floor: float | None = None
    """Set where the rows say how far they are supported."""


class SurfaceResult(Record):
    """A figure for each slice, which the report draws as heat maps."""

    title: str
    expressions: tuple[str, ...]
    grade: Grade
    down: str
    """The field or variable of the rows. Empty where they are named in the contract."""
    panels: tuple[Panel, ...]
    span: tuple[float, float] | None
    """The least and greatest value possible, where there are such."""


class RuleResult(Record):
    label: str
    expression: str
    holds: bool | None
    """None is unknown."""
    numbers: dict[str, float | str | None]
    """Each term of the expression, such as `gain.low`, with its value."""


class CutAnswers(Record):
    """How many of some generated answers reached a limit on their length."""

    cut: int
    answers: int

    @property
    def sentence(self) -> str:
        return f"The model was cut off in {self.cut:,} of the {counted(self.answers, 'answer')} behind this verdict."


Author = Literal["PI", "both", "agent", "import"]


class Authorship(Record):
    conditions: dict[str, Author]
    """Who wrote the code behind each. `both` is frozen code with a state that the agent's code learned."""
    answers: tuple[Literal["model", "subject", "import"], ...]
    """What produced the results."""
    sentence: str


class HypothesisResult(Record):
    claim: str
    verdict: str
    reason: str
    """One sentence on what decided it."""
    rules: tuple[RuleResult, ...] = ()
    """The rules that were tried, in order, up to the one that decided."""
    cut: CutAnswers | None = Field(None, exclude_if=lambda cut: cut is None)
    """Among the generated answers that its gate and rules read."""
    caveat: str = Field("", exclude_if=lambda caveat: not caveat)
    """What its intervals cannot rule out."""
    authorship: Authorship | None = Field(None, exclude_if=lambda authorship: authorship is None)


class Analysis(Record):
    hypotheses: dict[str, HypothesisResult]
    metrics: dict[str, MetricResult]
    exploratory: dict[str, MetricResult]
    surfaces: dict[str, SurfaceResult] = Field(default_factory=dict)
    conclusions: tuple[str, ...] = ()
    """The registered sentences whose combination of verdicts came about."""
    notes: tuple[str, ...] = ()
    """What a reader must know to read the numbers rightly."""
    findings: tuple[Finding, ...] = ()
    """Evidence that failed, such as a NaN or a zero denominator. Each made some hypothesis INVALID."""
    obligations: dict[str, Any] = Field(default_factory=dict)
    """How a system fared on each obligation, in a study of obligations."""

    @property
    def labels(self) -> dict[str, str]:
        """Each hypothesis's verdict."""
        return {name: result.verdict for name, result in self.hypotheses.items()}
