"""What a scorer is."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from troth.records.evidence import NOT_FINITE
from troth.records.fields import Settings, Text
from troth.tables.source import Row

GRADED = ("f1", "rouge_l")
"""The built-in scorers that give scores between 0 and 1."""


class Scorer(Settings):
    """Scores one answer. Its fields are its keys in a contract, and its docstring says what it gives.

    It must be a pure function of its settings, the answer and the row, since an audit computes it again.
    """

    version: ClassVar[int] = 1
    against: Text = "expected"
    """The field that holds the answer to compare with."""

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        """The least and greatest score that it can give."""
        return 0, 1

    @property
    def no_answer_score(self) -> float:
        """What a missing answer scores. A scorer for which less is better should give its worst score here."""
        return self.bounds[0] or 0

    def score(self, answer: Any, row: Row) -> float:
        raise NotImplementedError

    def row_fault(self, row: Row) -> str | None:
        """Why a row cannot be scored. `troth check` asks this of each probed row."""
        expected = row.get(self.against)
        if expected is None or (isinstance(expected, str) and not expected.strip()):
            mapping = ", or name its column with `columns:`" if self.against == "expected" else ""
            return f"has no `{self.against}`. Give each probed row one{mapping}"
        return None

    def score_all(self, rows: Sequence[Row], answers: Sequence[Any]) -> list[float | None]:
        return self._each(self.score, rows, answers)

    def _each(
        self, score: Callable[[Any, Row], float], rows: Sequence[Row], answers: Sequence[Any]
    ) -> list[float | None]:
        """An answer that was not finite has no score, so no verdict can rest on it."""
        missing = float(self.no_answer_score)
        scores = (
            math.nan if answer == NOT_FINITE else missing if answer is None else float(score(answer, row))
            for answer, row in zip(answers, rows, strict=True)
        )
        return [value if math.isfinite(value) else None for value in scores]


class Scoring(NamedTuple):
    score: str
    """Its name among the plan's scores."""
    rows: Sequence[Row]
    answers: Sequence[Any]
    peers: Sequence[Row] = ()
    """The data set's rows that are not answered here. A scorer may read their right answers."""

    def by(self, scorer: Scorer) -> list[float | None]:
        if not self.peers:
            return scorer.score_all(self.rows, self.answers)
        return scorer.score_all([*self.rows, *self.peers], [*self.answers, *[None] * len(self.peers)])[: len(self.rows)]
