"""`score: contains`."""

from collections.abc import Sequence
from typing import Any

from troth.auditors.scorers.comparing import ComparingScorer
from troth.auditors.scorers.reading.labels import Labels
from troth.records.canonical import as_text
from troth.tables.source import Row


class Contains(ComparingScorer):
    """1 if the answer contains a right one and does not offer its rivals too, and otherwise 0."""

    def score(self, answer: Any, row: Row) -> float:
        return self.score_all([row], [answer])[0] or 0

    def score_all(self, rows: Sequence[Row], answers: Sequence[Any]) -> list[float | None]:
        """The rivals are the right answers of the other rows."""
        labels = Labels([self.right_answers(row) for row in rows])

        def score(answer: Any, row: Row) -> float:
            given = self.given(answer)
            return given is not None and labels.chooses(as_text(given), self.right_answers(row), row.get("input"))

        return self._each(score, rows, answers)
