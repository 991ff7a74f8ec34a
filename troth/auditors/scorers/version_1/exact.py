"""`exact/1`."""

import re
import unicodedata
from typing import Any

from troth.auditors.scorers.base import Scorer
from troth.records.canonical import as_text
from troth.tables.source import Row

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,300})(\.\d+)?")


class Exact1(Scorer):
    """1 if the answer equals the expected one, and otherwise 0."""

    def score(self, answer: Any, row: Row) -> float:
        expected = row[self.against]
        if type(answer) is int and type(expected) is int:  # spelling them out would take most of an audit's time
            return answer == expected
        given, wanted = (unicodedata.normalize("NFC", as_text(value).strip()) for value in (answer, expected))
        if given == wanted:
            return True
        if isinstance(answer, str) and isinstance(expected, str):
            return False
        if isinstance(expected, list | dict):
            return bool(answer == expected)
        # 4.0 equals 4 if either is a number, but the text 007 stays text.
        if _PLAIN_NUMBER.fullmatch(given) and _PLAIN_NUMBER.fullmatch(wanted):
            return _without_zeros(given) == _without_zeros(wanted)
        return isinstance(answer, bool) != isinstance(expected, bool) and given.lower() == wanted.lower()


def _without_zeros(number: str) -> str:
    short = number.rstrip("0").rstrip(".") if "." in number else number
    return "0" if short == "-0" else short
