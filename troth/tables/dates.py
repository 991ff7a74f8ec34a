"""Dates as spreadsheets write them."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product

DAY_ZERO, DAY_SECONDS = datetime(1899, 12, 30), 86_400
SERIAL_DATE = r"[45][0-9]{4}[.,][0-9]+"
"""A date and time that lost its format: days since DAY_ZERO, for the years 2009 to 2064."""

_DATES = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def date_in(text: str, endings: Sequence[str] = ("",)) -> datetime | None:
    """`endings` are the formats of what may follow the date. Raises ValueError if it has two readings."""
    readings = set()
    for date, ending in product(_DATES, endings):
        with suppress(ValueError):
            readings.add(datetime.strptime(text.replace(", ", " "), date + ending))
    if len(readings) > 1:
        raise ValueError(f'"{text}" may have the day or the month first. Write it as in 2026-03-01T14:05:00Z.')
    return readings.pop() if readings else None
