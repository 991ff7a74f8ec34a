"""`contains/1`."""

import unicodedata
from typing import Any

import regex

from troth.auditors.scorers.base import Scorer
from troth.records.canonical import as_text
from troth.tables.source import Row

_LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]]"
_JOINED = regex.compile(
    rf"(?V1)(?<={_LETTER})(?={_LETTER})|(?<=\d)(?=[.,:/^]\d)|(?<=\d[.,:/^]|(?<!\w)[-.\u2212])(?=\d)"
)


class Contains1(Scorer):
    """1 if the answer contains the expected one, and otherwise 0."""

    def score(self, answer: Any, row: Row) -> float:
        """As whole words, so that 14, 4.5 and -4 do not contain 4."""
        expected = row[self.against]
        expected = int(expected) if isinstance(expected, float) and expected.is_integer() else expected
        given, wanted = (
            " ".join(unicodedata.normalize("NFKC", as_text(value)).casefold().split()) for value in (answer, expected)
        )
        start = given.find(wanted) if wanted else -1
        while start >= 0:
            if not (_JOINED.match(given, start) or _JOINED.match(given, start + len(wanted))):
                return True
            start = given.find(wanted, start + 1)
        return False
