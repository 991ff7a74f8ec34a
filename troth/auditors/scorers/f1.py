"""`score: f1`."""

from collections import Counter
from typing import Any

from troth.auditors.scorers.comparing import ComparingScorer
from troth.auditors.scorers.reading.answer_words import answer_words
from troth.records.canonical import as_text


class F1(ComparingScorer):
    """The F1 of the words that the answer shares with a right one, as in SQuAD."""

    def compare(self, answer: Any, right: Any) -> float:
        given, wanted = (Counter(answer_words(as_text(value))) for value in (answer, right))
        shared = (given & wanted).total()
        return shared and 2 * shared / (given.total() + wanted.total())
