"""`score: normalised`."""

from typing import Any

from troth.auditors.scorers.comparing import ComparingScorer
from troth.auditors.scorers.reading.answer_words import answer_words
from troth.records.canonical import as_text


class Normalised(ComparingScorer):
    """1 if the answer equals a right one but for letter case, punctuation, articles and spacing, and otherwise 0."""

    def compare(self, answer: Any, right: Any) -> float:
        # A mark can join, as in U.S., or part, as in well-known.
        return any(answer_words(as_text(answer), mark) == answer_words(as_text(right), mark) for mark in ("", " "))
