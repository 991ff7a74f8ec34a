"""The parts that a report is made of. Each template knows how to draw them, and escapes all their text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal


class Code(str):
    """Text in a fixed-width face."""


class Stacked(str):
    """One of several short texts in a cell, each on its own line where the page has room."""


class Numeral(str):
    """A number or a time, which a table aligns to the right and never wraps."""


Inline = str | Sequence[str]
Tone = Literal["accept", "refute", "broken", "neutral"]


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    text: Inline


@dataclass(frozen=True)
class Subheading:
    kind: ClassVar[str] = "subheading"
    text: str


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar[str] = "bullets"
    items: Sequence[Inline]


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    header: Sequence[str]
    rows: Sequence[Sequence[Inline]]
    stacks: bool = False
    """Whether a narrow page sets the cells of a row under each other."""


@dataclass(frozen=True)
class Verdict:
    kind: ClassVar[str] = "verdict"
    name: str
    label: str
    tone: Tone
    claim: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Folded:
    """Detail that the HTML page keeps closed until it is asked for."""

    kind: ClassVar[str] = "folded"
    summary: str
    blocks: Sequence[Block]
    is_essential: bool = False
    """Only essential detail is printed, and written in Markdown."""
    is_open: bool = False


@dataclass(frozen=True)
class Listing:
    kind: ClassVar[str] = "listing"
    text: str


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class IntervalChart:
    """Places are percentages of the width."""

    kind: ClassVar[str] = "interval"
    title: str
    figures: str
    low: float | None
    mean: float
    high: float | None
    seeds: Sequence[float]
    thresholds: Sequence[Tick]
    ticks: Sequence[Tick]


@dataclass(frozen=True)
class Line:
    condition: int
    points: str


@dataclass(frozen=True)
class CurveChart:
    """Places are percentages of the plot, from its top left."""

    kind: ClassVar[str] = "curves"
    title: str
    conditions: Sequence[str]
    lines: Sequence[Line]
    across: Sequence[Tick]
    down: Sequence[Tick]


@dataclass(frozen=True)
class CurveGrid:
    """A small chart for each condition, on the same axes."""

    kind: ClassVar[str] = "grid"
    title: str
    charts: Sequence[CurveChart]


@dataclass(frozen=True)
class HeatCell:
    mean: str
    bounds: str
    shade: str


@dataclass(frozen=True)
class HeatRow:
    label: str
    cells: Sequence[HeatCell | None]
    supported: str


@dataclass(frozen=True)
class HeatPanel:
    across: str
    columns: Sequence[str]
    rows: Sequence[HeatRow]
    has_floor: bool


@dataclass(frozen=True)
class Legend:
    shades: Sequence[str]
    marks: Sequence[str]
    """The values at its start, middle and end."""


@dataclass(frozen=True)
class HeatMap:
    kind: ClassVar[str] = "heat"
    title: str
    expressions: Sequence[str]
    note: str
    down: str
    panels: Sequence[HeatPanel]
    legend: Legend
    table: Table
    """The same figures, for Markdown."""


@dataclass(frozen=True)
class Timeline:
    kind: ClassVar[str] = "timeline"
    table: Table
    """Rows of entry, time, signer and event."""
    marks: Sequence[str]
    """For each row, the classes of its marker."""


@dataclass(frozen=True)
class ItemSearch:
    kind: ClassVar[str] = "search"
    json: str
    """Holds no <, so the page can take it as it is."""


Chart = IntervalChart | CurveChart | CurveGrid | HeatMap
Block = Paragraph | Subheading | Bullets | Table | Verdict | Folded | Listing | Timeline | ItemSearch | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Headline:
    """One of the three separate answers at the head of a report."""

    question: str
    text: str
    tone: Tone
    detail: str


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    answers: Sequence[Headline]
    sections: Sequence[Section]
