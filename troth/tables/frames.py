"""Rows of JSON values from the typed columns of Parquet and Arrow. A row's number stands in for its line."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from troth.records import limits
from troth.tables.jsonl import depth
from troth.tables.source import NumberedRows, TableSource


@contextmanager
def refusing(source: TableSource, kind: str) -> Iterator[None]:
    """Polars reports a damaged file in many ways."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError, ArithmeticError) as error:
        reason = str(error).partition("\n")[0]
        raise source.refusal(f"not readable as {kind} ({reason:.200}).") from None


def rows_of(source: TableSource, frames: Iterable[pl.DataFrame]) -> NumberedRows:
    """All the frames are measured first, so that a file past a limit is refused before any row is built."""
    kept, size, cells = [], 0, 0
    for frame in frames:
        kept.append(frame)
        size, cells = size + sum(map(_unpacked_bytes, frame)), cells + frame.height * frame.width
        source.check_size(size, cells)
    rows = (row for frame in kept for row in _widened(frame).iter_rows(named=True))
    for number, row in enumerate(rows, 1):
        for name, value in row.items():
            try:
                row[name] = _json_value(value, source.allows_nan)
            except ValueError as error:
                raise source.refusal(f'the column "{name}" {error}.', number) from None
        if depth(row) > limits.ROW_DEPTH:
            raise source.refusal(f"nested past the limit of {limits.ROW_DEPTH} levels.", number)
        yield number, row


def _unpacked_bytes(column: pl.Series) -> int:
    """Polars holds a repeated text once, and the rows will not."""
    if isinstance(column.dtype, pl.List | pl.Array):
        return _unpacked_bytes(column.explode(empty_as_null=False))
    if isinstance(column.dtype, pl.Struct):
        return sum(map(_unpacked_bytes, column.struct.unnest()))
    if isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return int(column.cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
    return int(column.estimated_size())


def _widened(frame: pl.DataFrame) -> pl.DataFrame:
    """Short floats pass through their shortest digits, so that 0.1 does not become 0.10000000149."""
    schema = frame.schema
    for wider in (pl.String(), pl.Float64()):
        frame = frame.cast({name: _with_floats_as(dtype, wider) for name, dtype in schema.items()})
    return frame


def _json_value(value: Any, allows_nan: bool) -> Any:
    if isinstance(value, float) and not (allows_nan or math.isfinite(value)):
        raise ValueError(f"holds {value}, which is not a finite number. Store null in its place")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_json_value(item, allows_nan) for item in value]
    if isinstance(value, dict):
        return {str(key): _json_value(item, allows_nan) for key, item in value.items()}
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    raise ValueError(f"holds {type(value).__name__}, which a row cannot. Drop the column, or store it as text")


def _with_floats_as(dtype: Any, wider: pl.DataType) -> Any:
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_with_floats_as(dtype.inner, wider))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _with_floats_as(field.dtype, wider) for field in dtype.fields})
    return wider if dtype in (pl.Float16, pl.Float32) else dtype
