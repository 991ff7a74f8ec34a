"""A Parquet log. A row's number stands in for its line."""

from collections.abc import Iterator, Sequence

import polars as pl

from troth.contracts.obligations.rows import typed
from troth.contracts.obligations.schema import LOG_COLUMNS
from troth.errors import Finding, UsageError, no_such


def tables(log: str, fields: Sequence[str]) -> Iterator[pl.DataFrame]:
    try:
        scan = pl.scan_parquet(log, glob=False)
        schema = scan.collect_schema()
        scan = scan.select(_column(name, schema, log) for name in (*LOG_COLUMNS, *fields))
        line = 1
        for raw in scan.collect_batches():
            yield typed(raw, pl.int_range(line, line + raw.height, eager=True), log)
            line += raw.height
    except pl.exceptions.PolarsError as error:
        raise UsageError(Finding("log", f"not readable as Parquet ({str(error).splitlines()[0]}).", log)) from None


def _column(name: str, schema: pl.Schema, log: str) -> pl.Expr:
    written = name if name in schema else next((own for own in schema if own.casefold() == name.casefold()), None)
    if written is None:
        if name in ("t", "event"):
            raise UsageError(Finding("log", no_such("column", name, schema), log))
        return pl.lit(None, pl.String).alias(name)
    if schema[written].is_nested():
        raise UsageError(Finding("log", f'the column "{written}" is nested. Store a list as JSON text.', log))
    keeps_type = name in ("t", "latency") or (name not in LOG_COLUMNS and schema[written] == pl.Boolean)
    return (pl.col(written) if keeps_type else pl.col(written).cast(pl.String)).alias(name)
