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


class Block:
    """A feature can define more of these, beside its own code."""

    kind: ClassVar[str]
    """The name by which the templates know it."""


@dataclass(frozen=True)
class Paragraph(Block):
    kind = "paragraph"
    text: Inline


@dataclass(frozen=True)
class Subheading(Block):
    kind = "subheading"
    text: str


@dataclass(frozen=True)
class Bullets(Block):
    kind = "bullets"
    items: Sequence[Inline]


@dataclass(frozen=True)
class Table(Block):
    kind = "table"
    header: Sequence[str]
    rows: Sequence[Sequence[Inline]]
    stacks: bool = False
    """Whether a narrow page sets the cells of a row under each other."""


@dataclass(frozen=True)
class Verdict(Block):
    kind = "verdict"
    name: str
    label: str
    tone: Tone
    claim: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Folded(Block):
    """Detail that the HTML page keeps closed until it is asked for."""

    kind = "folded"
    summary: str
    blocks: Sequence[Block]
    is_essential: bool = False
    """Only essential detail is printed, and written in Markdown."""
    is_open: bool = False


@dataclass(frozen=True)
class Listing(Block):
    kind = "listing"
    text: str


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class IntervalChart(Block):
    """Places are percentages of the width."""

    kind = "interval"
    title: str
    figures: str
    low: float | None
    mean: float
    high: float | None
    seeds: Sequence[float]
    thresholds: Sequence[Tick]
    ticks: Sequence[Tick]


@dataclass(frozen=True)
class Timeline(Block):
    kind = "timeline"
    table: Table
    """Rows of entry, time, signer and event."""
    marks: Sequence[str]
    """For each row, the classes of its marker."""


@dataclass(frozen=True)
class ItemSearch(Block):
    kind = "search"
    json: str
    """Holds no <, so the page can take it as it is."""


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
    caveats: Sequence[str]
    """What weakens those answers, and so stands beside them."""
    sections: Sequence[Section]
