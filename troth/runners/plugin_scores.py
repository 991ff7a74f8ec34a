"""Have a plug-in's scorer score in a worker, from its pinned files, and hold it to the range that it declared."""

from collections.abc import Mapping
from typing import Any

from troth.entry_points import PluginError, entry_point, unit_label
from troth.records.analysis import Column
from troth.records.cells import Cell
from troth.records.plan import SCORE, ScorePlan
from troth.registry import SCORERS, name_of
from troth.runners.workers.pool import CellError, Pool
from troth.runners.workers.tools import SCORE_BY_CLASS
from troth.runners.workers.wire import Job


def plugin_scores(
    pool: Pool, cell: Cell, scorer: ScorePlan, files: Mapping[str, bytes], pairs: list[Any]
) -> list[float | None]:
    """A score for each pair of an answer and its row."""
    unit = (SCORERS, name_of(scorer.method), str(scorer.plugin))
    point, who = entry_point(*unit), unit_label(*unit)
    function = f"{point.module}:{point.attr}"
    job = Job(kind="score", handler=SCORE_BY_CLASS, cell=cell, function=function, items=pairs, params=scorer.settings)
    try:
        scores = [numbers.get(SCORE) for numbers in pool.run(job, b"", files).reply.numbers]
    except CellError as error:
        raise PluginError(f"{who} failed: {error.summary}", error.detail) from None
    if len(scores) != len(pairs) or None in scores:
        raise PluginError(f"{who} must give a finite number for each answer.")
    bounds = Column("measured", True, scorer.least, scorer.greatest)
    for score in (score for score in scores if score is not None and not bounds.low <= score <= bounds.high):
        raise PluginError(f"{who} gave a score outside its range {[bounds.low, bounds.high]}.", f"It gave {score:g}.")
    return scores
