"""The times of a log that has been through a spreadsheet, written again in ISO 8601."""

import re
from collections.abc import Iterator

import polars as pl

from troth.phases.obligations.monitor.rows import refuse
from troth.records.quantities import SECOND
from troth.tables.dates import DAY_SECONDS, DAY_ZERO, SERIAL_DATE, date_in

_DATE_AND_CLOCK = r"^(?P<date>[^-:]+?),? +(?P<clock>\d\d?:\d\d:\d\d.*)$"
_FIRST_DAY, _LAST_DAY, _MOST_DAYS = 43_831, 51_136, 31  # a month between 2020 and 2040


class SheetTimes:
    def __init__(self, log: str) -> None:
        self.log, self.counts_days = log, False

    def in_iso(self, raw: pl.DataFrame) -> pl.DataFrame:
        """Only the first time is tested, so that other logs pay nothing."""
        first = (raw["t"][0] if raw.height else None) or ""
        if re.match(_DATE_AND_CLOCK, first):
            return self._from_dates(raw)
        return self._from_days(raw) if self.counts_days or re.fullmatch(SERIAL_DATE, first) else raw

    def _from_dates(self, raw: pl.DataFrame) -> pl.DataFrame:
        parts, dates = raw["t"].str.extract_groups(_DATE_AND_CLOCK).struct.unnest(), {}
        for index in (parts["date"].is_first_distinct() & parts["date"].is_not_null()).arg_true():
            try:
                if date := date_in(text := parts["date"][index]):
                    dates[text] = f"{date:%Y-%m-%d}T"
            except ValueError as error:
                refuse(self.log, [(raw["line"][index], str(error))])
        twelve_hour = parts["clock"].str.to_time("%I:%M:%S%.f %p", strict=False).dt.to_string("%H:%M:%S%.f")
        days = parts["date"].replace_strict(dates, default=None, return_dtype=pl.String)
        return raw.with_columns(t=(days + twelve_hour.fill_null(parts["clock"])).fill_null(raw["t"]))

    def _from_days(self, raw: pl.DataFrame) -> pl.DataFrame:
        """Long fractions that are whole seconds of a day are no accident. Other numbers stay seconds."""
        seconds = raw["t"].cast(pl.Float64, strict=False) * DAY_SECONDS
        is_day = raw["t"].str.contains(r"^\d{5}(\.\d+)?$") & ((seconds - seconds.round()).abs() < 0.001)
        if not self.counts_days and is_day.all():
            self.counts_days = raw["t"].filter(raw["t"].str.contains(r"\.\d{7,}[1-9]")).n_unique() > 1
        if not self.counts_days:
            return raw
        stamps = pl.lit(DAY_ZERO) + pl.duration(seconds=pl.when(is_day).then(seconds.round()).cast(pl.Int64))
        return raw.with_columns(t=stamps.dt.to_string("%Y-%m-%dT%H:%M:%S").fill_null(pl.col("t")))


def unless_days_or_seconds(tables: Iterator[pl.DataFrame], log: str) -> Iterator[pl.DataFrame]:
    """Refuses a log whose times could be a month of serial dates, or half a minute of seconds."""
    first, last, line = None, 0.0, 0
    for table in tables:
        if table.height:
            if first is None:
                first, line = table["t"][0] / SECOND, table["line"][0]
            last = table["t"][-1] / SECOND
        yield table
    if first is not None and _FIRST_DAY <= first <= _LAST_DAY and last - first <= _MOST_DAYS:
        way_out = "Format them as dates, as in 2026-01-31 08:00:00, or count the seconds from 0."
        refuse(log, [(line, f"times such as {first} may be seconds, or a spreadsheet's dates in days. {way_out}")])
