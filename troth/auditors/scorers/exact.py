"""`score: exact`."""

import unicodedata
from typing import Any

from troth.auditors.scorers.comparing import ComparingScorer
from troth.records.canonical import as_text
from troth.tables.source import Row
lazy from troth.auditors.scorers.reading.numbers import is_code, sole_number


class Exact(ComparingScorer):
    """1 if the answer equals a right one, and otherwise 0."""

    def score(self, answer: Any, row: Row) -> float:
        expected = row[self.against]
        if self.extract is None and type(answer) is type(expected):
            if answer == expected:
                return 1
            # The general way would take most of an audit's time.
            if type(answer) is int:
                return 0
            if type(answer) is str and answer.isascii() and expected.isascii() and "think>" not in answer:
                return bool(answer.strip() == expected.strip())
        given = self.given(answer)
        return given is not None and any(self.compare(given, right) for right in self.right_answers(row))

    def right_answers(self, row: Row) -> list[Any]:
        """A list can itself be the answer, and one of numbers alone always is, or its first number would do."""
        expected = row[self.against]
        has_options = isinstance(expected, list) and any(isinstance(part, str) for part in expected)
        return [expected, *expected] if has_options else [expected]

    def right_answer_fault(self, right: Any) -> None:
        return None

    def row_fault(self, row: Row) -> str | None:
        return super(ComparingScorer, self).row_fault(row)

    def compare(self, answer: Any, right: Any) -> float:
        given, wanted = (unicodedata.normalize("NFC", as_text(value).strip()) for value in (answer, right))
        if given == wanted:
            return bool(wanted)
        if isinstance(answer, str) and isinstance(right, str):
            return False
        if isinstance(right, list | dict):
            return bool(answer == right)
        if isinstance(answer, bool) != isinstance(right, bool):
            return given.lower() == wanted.lower()
        # One of the two is a number, so they compare by value. But the text 007 stays text.
        first, second = (None if is_code(value) else sole_number(value) for value in (answer, right))
        return bool(first and second and first.is_near(second))
