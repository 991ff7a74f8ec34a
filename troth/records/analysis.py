"""The part of plan.json that turns scores into verdicts. An expression is stored as its place in `nodes`."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import Field

from troth.records.fields import Record

Grade = Literal["measured", "observed", "declared"]
Axis = Literal["seeds", "items"]


@dataclass(frozen=True)
class Column:
    """One kind of number that a phase records."""

    grade: Grade
    per_item: bool
    least: float | None = None
    greatest: float | None = None

    @property
    def low(self) -> float:
        return -math.inf if self.least is None else self.least

    @property
    def high(self) -> float:
        return math.inf if self.greatest is None else self.greatest


class Filter(NamedTuple):
    """A field, with the values that it may have, or that it must not. With none, it stands for each in turn."""

    field: str
    values: tuple[str, ...]
    excludes: bool = False


Filters = tuple[Filter, ...]


class IntervalSpec(Record):
    level: float
    over: tuple[Axis, ...]

    @property
    def tail(self) -> float:
        """The chance that is allowed beyond each bound."""
        return (1 - self.level) / 2


class StoredNode(Record):
    """A constant, a calibrated value, a table, or an operation. Its arguments stand before it in the list."""

    op: str
    args: tuple[int, ...] = ()
    text: str = ""
    value: float = 0
    name: str = ""
    """Of a calibrated value, or of a table's condition."""
    phase: str = ""
    column: str = ""
    filters: Filters = ()
    interval: IntervalSpec | None = None
    labels: tuple[str, ...] = ()
    each: tuple[str, tuple[int, ...]] | None = None
    """A field, and the terms whose items give its values. The one argument is repeated for each value."""


class RulePlan(Record):
    label: str
    expression: str
    node: int


class HypothesisPlan(Record):
    claim: str
    gate: RulePlan | None = None
    rules: tuple[RulePlan, ...] = ()
    otherwise: str = ""


class MetricPlan(Record):
    expression: str
    node: int
    by: tuple[str, ...]
    spread: tuple[float, float, float] | None
    """The expected standard deviations between seeds, between items, and of the rest."""


class PanelPlan(Record):
    across: str
    is_field: bool
    floor: float | None
    cells: dict[str, dict[str, int]]
    """By row and column. Along a field there is one label, which stands for each of the field's values."""


class SurfacePlan(Record):
    title: str
    expressions: tuple[str, ...]
    down: str
    is_field: bool
    panels: tuple[PanelPlan, ...]


class ConclusionPlan(Record):
    when: dict[str, tuple[str, ...]]
    say: str


class AnalysisPlan(Record):
    settings: dict[str, Any]
    """As the contract has it, for people to read. The fields below are compiled from it."""
    judged_by: str | None = None
    """The phase that gives the verdicts, if rules do not."""
    interval: IntervalSpec | None = None
    nodes: tuple[StoredNode, ...] = ()
    metrics: dict[str, MetricPlan] = Field(default_factory=dict)
    exploratory: dict[str, MetricPlan] = Field(default_factory=dict)
    calibrations: dict[str, int] = Field(default_factory=dict)
    gates: dict[str, RulePlan] = Field(default_factory=dict)
    hypotheses: dict[str, HypothesisPlan] = Field(default_factory=dict)
    surfaces: dict[str, SurfacePlan] = Field(default_factory=dict)
    conclusions: tuple[ConclusionPlan, ...] = ()
    sliced_fields: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By data set."""
    class_fields: dict[str, str] = Field(default_factory=dict)
    """For each data set on which classes are counted, the field that holds an item's class."""
    corrected: tuple[str, ...] = ()
    """The hypotheses that share one chance of a false result."""
