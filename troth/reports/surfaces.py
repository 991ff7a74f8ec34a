"""The section of a report that draws surfaces as heat maps."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from troth.errors import counted
from troth.records.results import Estimate, Panel, SurfaceResult
from troth.reports.blocks import Block, Folded, Inline, Numeral, Paragraph, Subheading, Table
from troth.reports.text import number

_MOST_OPEN = 6
# The style sheet has a class for each.
_SEQUENTIAL = [f"q{step}" for step in range(10)]
_DIVERGING = [f"v{step}" for step in range(11)]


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
class HeatMap(Block):
    kind = "heat"
    title: str
    expressions: Sequence[str]
    note: str
    down: str
    panels: Sequence[HeatPanel]
    legend: Legend
    table: Table
    """The same figures, for Markdown."""


class _Scale:
    """Colours and digits for one surface. Decimals keep a value on a colour's edge from falling below it."""

    def __init__(self, surface: SurfaceResult) -> None:
        cells = (cell for panel in surface.panels for row in panel.rows for cell in row.cells)
        values = surface.span or [cell.mean for cell in cells if cell and cell.mean is not None] or [0]
        least, greatest = _decimal(min(values)), _decimal(max(values))
        reach = max(-least, greatest) or Decimal(1)
        self.shades = _SEQUENTIAL
        if least < 0 <= greatest or least == greatest < 0:
            self.shades, least, greatest = _DIVERGING, -reach, reach
        elif least == greatest:
            least, greatest = Decimal(0), reach
        self.least, self.greatest = least, greatest
        self.unit = Decimal(1).scaleb(reach.adjusted() - 2)

    def shade(self, value: float) -> str:
        step = int(len(self.shades) * (_decimal(value) - self.least) / (self.greatest - self.least))
        return self.shades[max(0, min(len(self.shades) - 1, step))]

    def text(self, value: float | None, rounding: str = ROUND_HALF_EVEN) -> str:
        if value is None:
            return "?"
        rounded = (_decimal(value) / self.unit).to_integral_value(rounding) * self.unit
        if -6 <= self.unit.adjusted() <= 0 and abs(rounded) < 10**6:
            return f"{rounded:z.{-self.unit.adjusted()}f}"
        return number(float(rounded))

    def cell(self, estimate: Estimate | None) -> HeatCell | None:
        if estimate is None or estimate.mean is None:
            return None
        # Outwards, so that a bound just under a floor is never shown as reaching it.
        bounds = f"{self.text(estimate.low, ROUND_FLOOR)}, {self.text(estimate.high, ROUND_CEILING)}"
        has_bounds = (estimate.low, estimate.high) != (None, None)
        return HeatCell(self.text(estimate.mean), bounds * has_bounds, self.shade(estimate.mean))

    def legend(self) -> Legend:
        marks = (self.least, (self.least + self.greatest) / 2, self.greatest)
        return Legend(self.shades, [number(float(mark)) for mark in marks])


def _decimal(value: float) -> Decimal:
    return Decimal(f"{value:.12g}")


def heat_maps(surfaces: Mapping[str, SurfaceResult]) -> Iterator[Block]:
    if not surfaces:
        return
    yield Paragraph(
        "Each cell has a mean and its interval, rounded outwards; ? is a bound that the evidence cannot give. "
        "An empty cell has no items, or its evidence failed."
    )
    if len(surfaces) <= _MOST_OPEN:
        yield from (_heat_map(name, surface) for name, surface in surfaces.items())
        return
    # Names that a template made begin alike.
    families: dict[str, list[str]] = defaultdict(list)
    for name in surfaces:
        families[name.partition("_")[0]].append(name)
    groups = {f"{family}: {counted(len(names), 'surface')}": names for family, names in families.items() if names[1:]}
    if lone := [names[0] for names in families.values() if not names[1:]]:
        groups["Other surfaces" if groups else "All surfaces"] = lone
    for position, (heading, names) in enumerate(groups.items()):
        yield Subheading(heading)
        for name in names:
            drawn, is_open = _heat_map(name, surfaces[name]), name == names[0] and position < _MOST_OPEN
            yield Folded(drawn.title, [drawn], is_essential=True, is_open=is_open)


def _heat_map(name: str, surface: SurfaceResult) -> HeatMap:
    scale = _Scale(surface)
    panels = [_panel(panel, scale) for panel in surface.panels]
    floors = [
        f"Supported up to: the last {panel.across} up to which every lower bound reaches {number(panel.floor)}."
        for panel in surface.panels
        if panel.floor is not None
    ]
    return HeatMap(
        title=f"{name}: {surface.title}" if surface.title not in ("", name) else name,
        expressions=surface.expressions,
        note=" ".join([f"The figures are {surface.grade}.", *floors]),
        down=surface.down,
        panels=panels,
        legend=scale.legend(),
        table=_side_by_side(surface.down, panels),
    )


def _panel(panel: Panel, scale: _Scale) -> HeatPanel:
    has_floor = panel.floor is not None
    rows = [
        HeatRow(row.label, [scale.cell(cell) for cell in row.cells], (row.supported or "none") * has_floor)
        for row in panel.rows
    ]
    return HeatPanel(panel.across, panel.columns, rows, has_floor)


def _side_by_side(down: str, panels: list[HeatPanel]) -> Table:
    header = [down]
    rows: dict[str, list[Inline]] = {row.label: [row.label] for panel in panels for row in panel.rows}
    for panel in panels:
        header += [f"{panel.across} {column}".strip() for column in panel.columns]
        header += ["Supported up to"] * panel.has_floor
        for row in panel.rows:
            rows[row.label] += [*map(_plain, row.cells), *[row.supported] * panel.has_floor]
        for cells in rows.values():
            cells += [""] * (len(header) - len(cells))
    return Table(header, list(rows.values()))


def _plain(cell: HeatCell | None) -> Numeral:
    return Numeral("" if cell is None else f"{cell.mean} ({cell.bounds})" if cell.bounds else cell.mean)
