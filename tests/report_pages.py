"""Render a study's pages again, with parts of its verdict record replaced."""

from troth.auditors.progress import compute_progress
from troth.ledger.open_source import open_source
from troth.records.results import Estimate, Panel, SurfaceResult, SurfaceRow
from troth.reports.pages import render_pages
from troth.study._shared.frozen import FrozenStudy


def render(path, **replaced):
    study = FrozenStudy(open_source(path))
    study.load_data()
    case, finish = study.at_last_finish, study.latest_finish
    record = study.record(finish).model_copy(update=replaced)
    pages = render_pages(case, compute_progress(case, finish.code), record, finish)
    return {name: page.decode() for name, page in pages.items()}


def panel(across, columns, rows, floor=None, supported=None):
    """A cell is None, or its mean, low and high."""
    drawn = [
        SurfaceRow(
            label=label,
            cells=tuple(cell and Estimate(mean=cell[0], low=cell[1], high=cell[2]) for cell in cells),
            supported=(supported or {}).get(label),
        )
        for label, cells in rows.items()
    ]
    return Panel(across=across, columns=tuple(columns), rows=tuple(drawn), floor=floor)


def surface(*panels, span=(0, 1), title="Intact fidelity", down="family"):
    return SurfaceResult(
        title=title, expressions=("test.braid",), grade="measured", down=down, panels=panels, span=span
    )
