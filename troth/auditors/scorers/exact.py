"""`score: exact`."""

import unicodedata
from typing import Any

from troth.auditors.scorers.comparing import ComparingScorer
from troth.records.canonical import as_text
from troth.tables.source import Row
lazy from troth.auditors.scorers.reading.lists import alternatives_in, is_same_list
lazy from troth.auditors.scorers.reading.plain_numbers import have_same_value, is_same_number

_TRUTH_VALUES = frozenset({"true", "false", "True", "False", "TRUE", "FALSE"})
_NUMBER_STARTS = frozenset("-0123456789")
_VALUE_STARTS = _NUMBER_STARTS | {"["}


class Exact(ComparingScorer):
    """1 if the answer equals a right one, and otherwise 0."""

    literal: bool = False
    """A number must be spelt as the right answer spells it, and a list is right only as a whole."""

    def score(self, answer: Any, row: Row) -> float:
        expected = row[self.against]
        # The general way would take most of an audit's time.
        if (kind := type(answer)) is type(expected) and self.extract is None:
            if answer == expected:
                return 1
            if kind is int:
                return 0
            if kind is str and answer.isascii() and expected.isascii() and "think>" not in answer:
                text, wanted = answer.strip(), expected.strip()
                if not wanted or wanted[0] not in _VALUE_STARTS:
                    return bool(text == wanted) or (wanted in _TRUTH_VALUES and self._is_same(text, wanted))
                if wanted.isdigit() and text.isdigit():
                    return bool(text == wanted)
                if wanted[0] != "[":
                    return self._is_same(text, wanted)
        given = self.given(answer)
        return given is not None and any(self.compare(given, right) for right in self.right_answers(row))

    def right_answers(self, row: Row) -> list[Any]:
        """A list can itself be the answer."""
        expected = row[self.against]
        return [expected, *alternatives_in(expected)] if _may_be_list(expected) and not self.literal else [expected]

    def right_answer_fault(self, right: Any) -> None:
        return None

    def compare(self, answer: Any, right: Any) -> float:
        if self._is_same(*(unicodedata.normalize("NFC", as_text(value).strip()) for value in (answer, right))):
            return 1
        if _may_be_list(right):
            return is_same_list(answer, right)
        if type(answer) in (int, float) and not self.literal:  # it has no spelling, so it is 2.50 as much as 2.5
            return have_same_value(answer, right)
        return isinstance(right, dict) and answer == right

    def _is_same(self, given: str, wanted: str) -> bool:
        """A CSV holds only text, so it is the spelling of a right answer that shows its type."""
        if given == wanted:
            return bool(wanted)
        if self.literal:
            return False
        if wanted[:1] in _NUMBER_STARTS:
            return is_same_number(given, wanted)
        return wanted in _TRUTH_VALUES and given.lower() == wanted.lower()


def _may_be_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, str) and value.startswith("["))
