"""Numbers and times as people and spreadsheets write them. An ambiguous one raises ValueError."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from troth.phases.imports.runs import LAST_SECOND

_WORDS = {"true": 1.0, "false": 0.0} | {word: float(word) for word in ("nan", "-nan", "inf", "-inf", "infinity")}
_NUMBER = re.compile(r"(?P<digits>[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]{1,3})?)\s*(?P<percent>%?)")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class NumberColumn:
    """A column's other values show whether the comma in 1,234 is a decimal one."""

    def __init__(self, cells: Sequence[Any]) -> None:
        found = [match for cell in cells if isinstance(cell, str) and (match := _NUMBER.fullmatch(_tidy(cell)))]
        plain = (match["digits"] for match in found if not _MAY_BE_THOUSANDS.fullmatch(match["digits"]))
        self.has_decimal_commas = any("," in digits for digits in plain)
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


def _tidy(cell: str) -> str:
    return cell.strip().casefold().replace("\u2212", "-")


def start_time(cell: Any, zone: str | None) -> float:
    """Seconds since 1970. An hour that the clocks repeat is taken for the earlier one."""
    text = str(cell).strip()
    if re.fullmatch(r"[0-9]{10}([0-9]{3})?(\.[0-9]*)?", text):
        return float(text) / (1000 if float(text) > LAST_SECOND else 1)
    time = None
    with suppress(ValueError):
        time = datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|z)$", "Z", text))
    if time is None or len(text) <= len("2026-03-01") or not 1970 < time.year < 5000:
        raise ValueError(f'"{text:.40}" is not a date with a time of day. Write it as in 2026-03-01T14:05:00Z.')
    if time.tzinfo is None and zone is None:
        raise ValueError(f'"{text}" states no time zone. End it with Z or +01:00, or give the import a `timezone`.')
    return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(str(zone)))).timestamp()
