"""Quantities with units, as whole nanoseconds and bytes."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated

from troth.records.fields import JsonSchema, also, only

SECOND = 10**9

_TIME = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "min": 60 * SECOND, "h": 3600 * SECOND, "d": 86400 * SECOND}
_TIME_WORDS = {"sec": "s", "second": "s", "minute": "min", "hour": "h", "hr": "h", "day": "d", "min": "min"}
TIME_UNITS = _TIME | {word + end: _TIME[unit] for word, unit in _TIME_WORDS.items() for end in ("", "s")}
SIZE_UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
RATE_UNITS = {"Hz": 10**9, "kHz": 10**12}
_QUANTITY = re.compile(r"(\d{1,18}(?:\.\d{1,18})?)\s*([A-Za-z]+)")


def nanoseconds(value: object) -> int:
    return _quantity(value, TIME_UNITS, f'say the unit, as in "15 min". The units are {", ".join(_TIME)}')


def period(rate: object) -> int:
    """The nanoseconds between events that come at a rate."""
    per_billion_seconds = _quantity(rate, RATE_UNITS, 'say the unit, as in "20 Hz". The units are Hz, kHz')
    return max(round(Fraction(SECOND * 10**9, per_billion_seconds)), 1)


def time_text(amount: float) -> str:
    """Nanoseconds in the largest unit that reads well, as in "2.56 s"."""
    unit = next((unit for unit in ("h", "min") if abs(amount) >= 2 * _TIME[unit]), None)
    unit = unit or next((unit for unit in ("s", "ms", "us") if abs(amount) >= _TIME[unit]), "ns")
    return f"{amount / _TIME[unit]:.10g} {unit}"


def byte_count(value: object) -> int:
    return _quantity(value, SIZE_UNITS, f'say the unit, as in "4 GB". The units are {", ".join(SIZE_UNITS)}')


def _quantity(value: object, units: Mapping[str, int], advice: str) -> int:
    match = _QUANTITY.fullmatch(str(value).strip())
    scale = {unit.lower(): size for unit, size in units.items()}.get(match[2].lower()) if match else None
    if match is None or scale is None:
        raise ValueError(f"cannot read {value!r}: {advice}")
    if (amount := round(Fraction(match[1]) * scale)) <= 0:
        raise ValueError("must be more than zero")
    return amount


def in_any_case(*words: str) -> str:
    """A pattern for these words. JSON Schema has no flag for that."""
    return "|".join("".join(f"[{letter.lower()}{letter.upper()}]" for letter in word) for word in words)


def _form(units: Mapping[str, int], example: str) -> JsonSchema:
    pattern = rf"^\s*\d+(\.\d+)?\s*({in_any_case(*units)})\s*$"
    return {"type": "string", "pattern": pattern, "patternErrorMessage": f"Say the unit, as in {example}."}


TIME_FORM = _form(TIME_UNITS, "15 min")
Nanoseconds = Annotated[int, only(nanoseconds, TIME_FORM)]
Period = Annotated[int, only(period, _form(RATE_UNITS, "20 Hz"))]
ByteCount = Annotated[int, only(byte_count, _form(SIZE_UNITS, "4 GB"))]
Bytes = Annotated[
    ByteCount,
    also(
        lambda size: f"{size} B" if isinstance(size, int) else size,
        {"type": ["integer", "string"], "pattern": r"^[\d_]+$"},
    ),
]
"""For a key named `bytes`, under which a bare number has its unit already."""
