"""Numbers as people, programs and spreadsheets write them. An ambiguous one raises ValueError."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

_WORDS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + word) for word in ("nan", "inf", "infinity") for sign in ("", "+", "-")
}
# The minus sign, and the full-width forms of ASCII.
_PLAIN_CHARACTERS = {0x2212: "-"} | {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)}
_NUMBER = re.compile(r"(?P<digits>[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]{1,3})?)\s*(?P<percent>%?)")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<mark>[.,'\u2019\u00a0\u202f])[0-9]{3}((?P=mark)[0-9]{3})*((?!(?P=mark))[.,][0-9]+)?"
)


class NumberColumn:
    """A column's other values show whether the comma in 1,234 is a decimal one.

    If none does, the cells `beside` it may: those of the table's other columns of numbers.
    """

    def __init__(self, cells: Iterable[Any], beside: Iterable[Any] = ()) -> None:
        found = _numbers_in(cells)
        marks = _decimal_marks(found)
        if not marks and any(_MAY_BE_THOUSANDS.fullmatch(match["digits"]) for match in found):
            marks = _decimal_marks(_numbers_in(beside))
        self.has_decimal_commas = "," in marks
        self.has_percent = any(match["percent"] for match in found)

    def read(self, cell: Any) -> Any:
        """What is no number comes back as it is."""
        if not isinstance(cell, str):
            return cell
        if (match := _NUMBER.fullmatch(text := _tidy(cell))) is None:
            return _WORDS.get(text, cell)
        digits = match["digits"]
        if _MAY_BE_THOUSANDS.fullmatch(digits) and ("," in digits) != self.has_decimal_commas:
            raise ValueError(f'"{cell}" may have a decimal mark or a thousands mark. Write 1.234 or 1234 throughout.')
        value = Decimal(digits.replace(",", "."))
        if self.has_percent and not match["percent"] and value:
            raise ValueError(f'"{cell}" has no percent sign, and others in its column do. Write them alike.')
        return float(value / 100 if match["percent"] else value)


def _numbers_in(cells: Iterable[Any]) -> list[re.Match[str]]:
    return [match for cell in cells if isinstance(cell, str) and (match := _NUMBER.fullmatch(_tidy(cell)))]


def _decimal_marks(numbers: list[re.Match[str]]) -> set[str]:
    plain = (match["digits"] for match in numbers if not _MAY_BE_THOUSANDS.fullmatch(match["digits"]))
    return {mark for digits in plain for mark in ".," if mark in digits}


def _tidy(cell: str) -> str:
    """Without thousands marks that can be nothing else, as in 1,234,567 and 1.234,5."""
    text = cell.strip().casefold().translate(_PLAIN_CHARACTERS)
    if (grouped := _GROUPED.fullmatch(text)) and not _MAY_BE_THOUSANDS.fullmatch(text):
        return text.replace(grouped["mark"], "")
    return text
