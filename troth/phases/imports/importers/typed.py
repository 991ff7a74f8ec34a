"""Start times as people and trackers write them. An ambiguous one raises ValueError."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from troth.phases.imports.runs import LAST_SECOND
from troth.tables.dates import DAY_SECONDS, DAY_ZERO, SERIAL_DATE, date_in

_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_ENDINGS = [f" {clock}{zone}" for clock in _CLOCKS for zone in ("", "%z", " %z")]


def start_time(cell: Any, zone: str | None) -> float:
    """Seconds since 1970. An hour that the clocks repeat is taken for the earlier one."""
    text = str(cell).strip()
    if re.fullmatch(r"[0-9]{10}([0-9]{3})?(\.[0-9]*)?", text):
        return float(text) / (1000 if float(text) > LAST_SECOND else 1)
    time = None
    with suppress(ValueError):
        time = datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|z)$", "Z", text))
    time = time or _spreadsheet_time(text)
    is_bare_date = len(text) <= len("2026-03-01") and not re.fullmatch(SERIAL_DATE, text)
    if time is None or is_bare_date or not 1970 < time.year < 5000:
        raise ValueError(f'"{text:.40}" is not a date with a time of day. Write it as in 2026-03-01T14:05:00Z.')
    if time.tzinfo is None and zone is None:
        raise ValueError(f'"{text}" states no time zone. End it with Z or +01:00, or give the import a `timezone`.')
    return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(str(zone)))).timestamp()


@lru_cache(maxsize=1024)  # each item of a run repeats its start
def _spreadsheet_time(text: str) -> datetime | None:
    if re.fullmatch(SERIAL_DATE, text):
        return DAY_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * DAY_SECONDS))
    return date_in(re.sub(r"\s*(UTC|GMT)$", "Z", text), _ENDINGS)
