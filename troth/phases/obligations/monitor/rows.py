"""A log's rows as a typed table, whatever format they came from.

`line` is a number, `t` and `latency` are whole nanoseconds, and the other columns are text.
The columns UNTYPED and ZONELESS are there only if they apply.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import reduce
from math import isfinite
from operator import iadd
from typing import Any

import numpy as np
import polars as pl

from troth.errors import Finding, UsageError
from troth.phases.obligations.spec import ANSWER, LOG_COLUMNS
from troth.records.quantities import SECOND
from troth.systems.values import text_of

MOST_FAULTS = 20
EXACT_FLOAT_SECONDS = 2**21
"""Below this, a double times 1e9 rounds to the nanosecond that its digits name."""
NAN = "NaN"
"""How a float that is no number is spelled. In an event it is a missing sample."""
NULL_WORDS = ("null", "NULL", "None", "<NA>")
UNTYPED = "(untyped)"
"""Marks a table from a format that does not tell the number 3.1 from the text."""
ZONELESS = "(zoneless)"
"""True for a timestamp that states no zone."""
_VALUE = LOG_COLUMNS.index("value")
_AFTER_T = LOG_COLUMNS[1:]

Cells = list[str | None]


def refuse(log: str, faults: Iterable[tuple[int, str]]) -> None:
    """Raise for the first faults, given as (line, message), if there are any."""
    if first := sorted(faults)[:MOST_FAULTS]:
        raise UsageError(*(Finding("log", message, f"{log}:{line}") for line, message in first))


def cells_of(record: Mapping[str, Any], fields: Sequence[str]) -> Cells:
    """This runs for every event of a live system, so it calls as little as it can."""
    t = record.get("t")
    cells = [str(t) if (type(t) is float and isfinite(t)) or isinstance(t, Decimal | datetime) else text_of(t)]
    for name in (*_AFTER_T, *fields):
        cell = record.get(name)
        cells.append(cell if cell is None or type(cell) is str else text_of(cell))
    if cells[_VALUE] == NAN and not isinstance(record["value"], str) and record.get("event") != ANSWER:
        cells[_VALUE] = None
    return cells


def table_of(rows: Sequence[Cells], lines: Sequence[int], fields: Sequence[str], log: str) -> pl.DataFrame:
    names = (*LOG_COLUMNS, *fields)
    flat = pl.Series(reduce(iadd, rows, []), dtype=pl.String)
    columns = {name: flat.gather_every(len(names), index) for index, name in enumerate(names)}
    return typed(pl.DataFrame(columns), pl.Series(lines, dtype=pl.Int64), log)


def typed(raw: pl.DataFrame, lines: pl.Series, log: str) -> pl.DataFrame:
    (t, zoneless), latency = _times(raw["t"]), _nanoseconds(raw["latency"])
    faults = []
    if t.has_nulls():
        way_out = "Give `t` in seconds (not milliseconds), as in 12.5, or as in 2026-01-31T08:00:00Z."
        for index in t.is_null().arg_true()[:MOST_FAULTS]:
            written = raw["t"][index]
            faults.append(
                (lines[index], f"{'no time' if written is None else f'{written!r:.60} is no time'}. {way_out}")
            )
    if latency.null_count() > raw["latency"].null_count() or (latency < 0).any():
        is_bad = (latency < 0).fill_null(True) & raw["latency"].is_not_null() & (raw["event"] == ANSWER)
        for index in is_bad.arg_true()[:MOST_FAULTS]:
            faults.append((lines[index], f"{raw['latency'][index]!r:.60} is no latency. Give seconds, as in 0.004."))
    refuse(log, faults)
    marks = {} if zoneless is None else {ZONELESS: zoneless}
    return pl.DataFrame(raw.to_dict() | {"t": t, "latency": latency, "line": lines} | marks)


def is_exact_as_float(seconds: pl.Series) -> bool:
    return bool((np.abs(seconds.drop_nulls().to_numpy()) < EXACT_FLOAT_SECONDS).all())


def _nanoseconds(column: pl.Series) -> pl.Series:
    """Null where it is no number of seconds."""
    if isinstance(column.dtype, pl.Datetime | pl.Duration):
        scale, count = {"ms": 10**6, "us": 10**3, "ns": 1}[column.dtype.time_unit], column.to_physical()
        return count.set(count.abs() > (2**63 - 1) // scale, None) * scale
    if column.dtype == pl.Float64 and is_exact_as_float(column):
        return (column * SECOND).round().cast(pl.Int64)
    return column.cast(pl.String).cast(pl.Decimal(38, 9), strict=False).to_physical().cast(pl.Int64, strict=False)


def _times(column: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """The times and, if any is a timestamp with no zone, which are."""
    t, zoneless = _nanoseconds(column), None
    if t.has_nulls() and column.dtype == pl.String:
        # ISO 8601 allows a decimal comma, and Python's logging writes one.
        stamps = column.str.replace(" ", "T", literal=True).str.replace(",", ".", literal=True)
        t = t.fill_null(_parsed(stamps, "%Y-%m-%dT%H:%M:%S%.f%#z"))
        if t.has_nulls():
            zoneless = t.is_null()
            t = t.fill_null(_parsed(stamps, "%Y-%m-%dT%H:%M:%S%.f"))
    # Further out, a time less a duration could overflow.
    return t.set(t < -(2**62), None) if (t < -(2**62)).any() else t, zoneless


def _parsed(stamps: pl.Series, form: str) -> pl.Series:
    return stamps.str.to_datetime(form, time_unit="ns", strict=False, cache=False).to_physical()
