"""When two values of a log are the same. Each is held as text, and a JSON number in its shortest form."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_PADDED = re.compile(r"-?[0-9]+\.[0-9]+0")
_FRACTIONS = (float, Decimal)


def text_of(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, _FRACTIONS):  # as polars spells a JSON number
        text = repr(float(value))
        return format(Decimal(text).normalize(), "f") if "e" in text or "n" in text else text.removesuffix(".0")
    if type(value) in (bool, int):
        return str(value).lower()
    if hasattr(value, "tolist"):
        return text_of(value.tolist())
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "tolist"):  # numpy and torch
        return value.tolist()
    return list(value) if hasattr(value, "__iter__") else str(value)


@lru_cache(maxsize=4096)
def _meaning(text: str | None, reads_numbers: bool) -> object:
    if text is None:
        return None
    if _NUMBER.fullmatch(text) and (reads_numbers or text in ("0", "-0")):
        return Decimal(text)
    if text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError, ArithmeticError):
            return _nested(json.loads(text, parse_float=Decimal, parse_constant=str))
    return text.lower() if text.lower() in ("true", "false") else text


def _nested(value: Any) -> object:
    """Equal whatever the spacing, the order of keys and the spelling of numbers."""
    if isinstance(value, dict):
        return frozenset((key, _nested(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_nested, value))
    return type(value) is bool, value  # Python's True equals 1


def same_as_text(first: Any, second: Any) -> bool:
    """The text "3.10" is not "3.1". TRUE is true, and a list or an object compares by what it holds."""
    return _meaning(text_of(first), False) == _meaning(text_of(second), False)


def same_by_value(first: Any, second: Any) -> bool:
    """Text that spells a number is that number, so "3.10" is 3.1. `007` spells none."""
    return _meaning(text_of(first), True) == _meaning(text_of(second), True)


def same(value: Any, wanted: Any) -> bool:
    """By value, but not if text is wanted and a padding zero, as in "3.10", shows that one of the two is a label."""
    if not same_by_value(value, wanted):
        return False
    is_label = isinstance(wanted, str) and (_PADDED.fullmatch(wanted) or _PADDED.fullmatch(text_of(value) or ""))
    return not is_label or text_of(value) == wanted


def spells_a_number(value: Any) -> bool:
    return isinstance(value, str) and _NUMBER.fullmatch(value) is not None


def nanoseconds_of(seconds: float | Decimal) -> int:
    """By the decimal digits, since multiplying an epoch-sized float would round."""
    return round(Decimal(str(seconds)).scaleb(9))
