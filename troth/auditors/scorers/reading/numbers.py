"""Numbers in running text, by value. `tables/numbers.py` reads cells, whose column can settle what is ambiguous."""

import math
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import regex

from troth.auditors.scorers.reading.words import LETTER, plain

_MOST_DIGITS = 300
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALE_SIGNS = {"k": 10**3, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_LARGEST_POWER = 100
_GROUP_MARK = "[,'\u2019\u00a0\u2009\u202f_]"
_WRITTEN = regex.compile(
    rf"""(?xiV1)
    (?<!{LETTER}|[{LETTER}--\d][-_]|\d\.|\^|\^-)
    (?:(?<![\d)%-])(?P<minus>-)(?:\p{{Sc}}\ ?)?|\p{{Sc}}\ ?(?P<minus>-)?|\+)?
    (?:(?P<whole>\d+)\ (?=\d/\d+(?![/\d])))?
    (?P<digits>(?:(?<![.\w])\.)?\d++(?:(?:[.:/^]|{_GROUP_MARK})\d++)*+)
    (?:(?:e|\ ?[x*\u00d7]\ ?10\^)(?P<exponent>[-+]?\d{{1,3}})(?!\d))?
    (?:\ ?(?P<percent>%|per\ ?cent\b)|\ (?P<scale>{"|".join(_SCALES)})\b
        |(?P<scale>(?-i:k)\b|[千万萬亿億](?![米克瓦])))?
    (?![a-z]+\d)
    """
)
_POINT_DECIMAL = regex.compile(rf"(\d*|[1-9]\d{{0,2}}({_GROUP_MARK}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})(\.\d+)?")
_COMMA_DECIMAL = regex.compile(r"\d+,\d+|[1-9]\d{0,2}([.'\u00a0\u2009\u202f]\d{3})+(,\d+)?")
# With a plain space, 100 200 may be two numbers. A group that begins with 0 cannot stand alone, and a price is one.
_SPACED = regex.compile(
    r"(?<![\d.,] ?)[1-9]\d{0,2}(?=(?: \d{3})* 0|(?: \d{3})+(?:,\d+)? (?:\p{Sc}|[Ee]uro))(?: \d{3})+(?!\d)"
    r"|^[1-9]\d{0,2}(?: \d{3})+\.?$"
)
_EUROS = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?= ?(?:\u20ac|(?i:euros?|eur)\b))")
"""Where the euro follows the number, a point groups thousands."""
_AROUND_A_NUMBER = regex.compile(r"[\s\p{Sc}*`\"'.!\u3002]*")


class Number(NamedTuple):
    value: Fraction | None
    """None for a time, a date or a version, which look like numbers and are none."""
    is_percent: bool = False
    start: int = 0
    end: int = 0

    def is_near(self, other: Number, tolerance: float = 0) -> bool:
        """60% is 0.6, and it is also the 60 of a question that asks for a percentage."""
        if self.value is None or other.value is None:
            return False
        pairs = [(self.face, other.face)]
        if self.is_percent != other.is_percent:
            # A tolerance is in the units of `other`, so the share is tried only where both readings agree on them.
            pairs.append((self.value * (100 if other.is_percent else 1), other.face))
        return any(abs(given - wanted) <= Fraction(repr(tolerance)) for given, wanted in pairs)

    @property
    def face(self) -> Fraction:
        return (self.value or Fraction(0)) * (100 if self.is_percent else 1)


def for_numbers(text: str) -> str:
    """The text that `numbers_in` reads."""
    text = _EUROS.sub(lambda found: found[0].replace(".", "\u2009"), plain(text).strip())
    return _SPACED.sub(lambda found: found[0].replace(" ", "\u2009"), text)


def numbers_in(text: str) -> Iterator[Number]:
    """`text` has been through `for_numbers`."""
    for found in _WRITTEN.finditer(text):
        digits, (start, end) = found["digits"], found.span()
        if (value := _value(digits)) is None and all(map(str.isdecimal, digits.split(","))):
            for part in regex.finditer(r"\d+", text, pos=start, endpos=found.end("digits")):  # a list, as 1,2,3
                yield Number(_value(part[0]), False, *part.span())
            continue
        if value is not None:
            value += _value(found["whole"] or "0") or 0
            value *= Fraction(10) ** int(found["exponent"] or 0)
            value *= (_SCALES | _SCALE_SIGNS).get((found["scale"] or "").lower(), 1)
            value *= Fraction(-1 if found["minus"] else 1, 100 if found["percent"] else 1)
        yield Number(value, bool(found["percent"]), start, end)


def _value(digits: str) -> Fraction | None:
    if len(digits) > _MOST_DIGITS:
        return None
    if "/" in digits:
        top, _, bottom = digits.partition("/")
        above, below = _value(top), None if "/" in bottom else _value(bottom)
        return above / below if above is not None and below else None
    if (power := regex.fullmatch(r"(\d{1,9})\^(\d{1,3})", digits)) and int(power[2]) <= _LARGEST_POWER:
        return Fraction(int(power[1]) ** int(power[2]))
    if _POINT_DECIMAL.fullmatch(digits):
        return Fraction(Decimal(regex.sub(_GROUP_MARK, "", digits)))
    if _COMMA_DECIMAL.fullmatch(digits):
        return Fraction(Decimal(regex.sub(r"[^\d,]", "", digits).replace(",", ".")))
    return None


def is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def sole_number(value: Any) -> Number | None:
    """The number that a JSON value is, with nothing beside it but a currency sign, emphasis or a full stop."""
    if is_number(value):
        return Number(Fraction(repr(value)))
    if not isinstance(value, str):
        return None
    text = for_numbers(value)
    found = next(numbers_in(text), None)
    is_sole = found and _AROUND_A_NUMBER.fullmatch(text[: found.start] + text[found.end :])
    return found if is_sole and found and found.value is not None else None


def is_code(value: Any) -> bool:
    """Whether text has a leading zero, as 007 has, and so is a name and no number."""
    return isinstance(value, str) and bool(regex.match(r"\s*0\d", value))
