"""When two values of a log are the same. CSV has no types, so every format compares text."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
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
def meaning(text: str | None) -> object:
    """Equal for 1 and 1.0, and for TRUE and true. `007` is no number, so it stays as it is."""
    if text is None:
        return None
    if _NUMBER.fullmatch(text):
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


def same(first: Any, second: Any) -> bool:
    return meaning(text_of(first)) == meaning(text_of(second))


def nanoseconds_of(seconds: float | Decimal) -> int:
    """By the decimal digits, since multiplying an epoch-sized float would round."""
    return round(Decimal(str(seconds)).scaleb(9))
