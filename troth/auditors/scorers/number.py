"""`score: number`, and `score: {tolerance: 0.01}`."""

import math
from typing import Annotated, Any

from pydantic import Field

from troth.auditors.scorers.comparing import ComparingScorer
from troth.auditors.scorers.reading.final_answer import final_statements
from troth.auditors.scorers.reading.final_number import final_number
from troth.auditors.scorers.reading.numbers import Number, for_numbers, is_number, numbers_in, sole_number
from troth.records import fields

_LARGEST_EXACT_FLOAT = 2**53


class NumberScorer(ComparingScorer):
    """1 if the number that the answer gives has the value of a right one, and otherwise 0."""

    tolerance: Annotated[fields.Number, Field(ge=0)] = 0
    """An answer is right if its number is within this distance."""

    def compare(self, answer: Any, right: Any) -> float:
        if is_number(answer) and is_number(right) and max(abs(answer), abs(right)) < _LARGEST_EXACT_FLOAT:
            rounding = 0 if type(answer) is type(right) is int else 4 * math.ulp(right)
            return bool(abs(answer - right) <= self.tolerance + rounding)
        given, wanted = _number(answer), _number(right)
        return bool(given and wanted and given.is_near(wanted, self.tolerance))

    def right_answer_fault(self, right: Any) -> str | None:
        if (wanted := _number(right)) is None or wanted.value is None:
            return "a number"
        text = for_numbers(str(right))
        if len(list(numbers_in(text))) > 1 and not final_statements(text):
            return "one number, or a list of the right ones"
        return None


class Tolerance(NumberScorer):
    """1 if the number that the answer gives is within the tolerance of a right one, and otherwise 0."""

    tolerance: Annotated[fields.Number, Field(ge=0)]
    """An answer is right if its number is within this distance."""


def _number(value: Any) -> Number | None:
    return final_number(value) if isinstance(value, str) else sole_number(value)
