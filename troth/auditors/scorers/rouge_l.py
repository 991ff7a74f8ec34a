"""`score: rouge_l`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from troth.auditors.scorers.comparing import ComparingScorer
from troth.auditors.scorers.reading.words import folded, words_in
from troth.records.canonical import as_text


class RougeL(ComparingScorer):
    """The F-measure of the longest sequence of words that the answer shares with a right one, with no stemming."""

    def compare(self, answer: Any, right: Any) -> float:
        texts = (folded(as_text(value)) for value in (answer, right))
        given, wanted = (words_in(text) or text.split() for text in texts)
        shared = _longest_common_subsequence(given, wanted)
        return shared and 2 * shared / (len(given) + len(wanted))


def _longest_common_subsequence(given: Sequence[str], wanted: Sequence[str]) -> int:
    """Hyyrö's method, which holds a row of the usual table as the bits of one integer."""
    places: dict[str, int] = defaultdict(int)
    for index, word in enumerate(wanted):
        places[word] |= 1 << index
    row = full = (1 << len(wanted)) - 1
    for word in given:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    return len(wanted) - row.bit_count()
