"""`score: normalised`."""

from typing import Any

from troth.auditors.scorers.comparing import ComparingScorer
from troth.auditors.scorers.reading.answer_words import answer_words, differ_in_signs
from troth.auditors.scorers.reading.final_answer import own_turn
from troth.records.canonical import as_text


class Normalised(ComparingScorer):
    """1 if the answer equals a right one but for letter case, punctuation, articles and spacing, and otherwise 0."""

    def compare(self, answer: Any, right: Any) -> float:
        given, wanted = next(own_turn(as_text(answer))), as_text(right)
        if differ_in_signs(given, wanted):
            return as_text(answer) == wanted
        # A mark can join, as in U.S., or part, as in well-known.
        return as_text(answer) == wanted or any(
            answer_words(given, mark) == answer_words(wanted, mark) for mark in ("", " ")
        )
