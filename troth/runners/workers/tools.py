"""Inside a worker: the jobs that belong to no phase."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from troth.records.plan import SCORE
from troth.runners.workers import sandbox
from troth.runners.workers.values import WrongReturnError, finite_number, plain_value
from troth.runners.workers.worker import Handled, Session

SELF_TEST, GENERATE, SCORE_BY_FUNCTION, SCORE_BY_CLASS = (
    f"{__name__}:{name}" for name in ("test_confinement", "generate_rows", "score_by_function", "score_by_class")
)


def test_confinement(session: Session) -> Handled:
    return {"confinement": sandbox.self_test(Path(session.job.items[0])).model_dump()}, b""


def generate_rows(session: Session) -> Handled:
    """As JSON Lines."""
    job = session.job
    rows = session.function()(job.cell.seed, **job.params)
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
        raise WrongReturnError(
            f"{job.function} must return or yield rows, each a dict, but gave {type(rows).__name__}."
        )
    return {}, "".join(json.dumps(row, default=plain_value, separators=(",", ":")) + "\n" for row in rows).encode()


def score_by_function(session: Session) -> Handled:
    job, score = session.job, session.function()
    return {"numbers": [{SCORE: finite_number(score(*pair), job.function)} for pair in job.items]}, b""


def score_by_class(session: Session) -> Handled:
    pairs, scorer = session.job.items, cast(Any, session.function()).from_plan(session.job.params)
    scores = scorer.score_all([row for _, row in pairs], [answer for answer, _ in pairs])
    return {"numbers": [{SCORE: score} for score in scores]}, b""
