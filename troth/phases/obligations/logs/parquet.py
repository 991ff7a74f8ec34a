"""A Parquet log. A row's number stands in for its line."""

from collections.abc import Iterator

import polars as pl

from troth.errors import Finding, UsageError, no_such
from troth.phases.obligations.logs.cell_text import answers, order_as_json, with_nulls
from troth.phases.obligations.monitor.rows import typed
from troth.phases.obligations.spec import LOG_COLUMNS, ObligationTerms

_PYTHON_SPELLING = r"'|True|False|^\("


def tables(log: str, contract: ObligationTerms) -> Iterator[pl.DataFrame]:
    try:
        scan = pl.scan_parquet(log, glob=False)
        schema = scan.collect_schema()
        scan = scan.select(_column(name, schema, log) for name in (*LOG_COLUMNS, *contract.fields))
        line = 1
        for raw in scan.collect_batches():
            yield typed(_as_in_csv(raw, contract), pl.int_range(line, line + raw.height, eager=True), log)
            line += raw.height
    except pl.exceptions.PolarsError as error:
        raise UsageError(Finding("log", f"not readable as Parquet ({str(error).splitlines()[0]}).", log)) from None


def _as_in_csv(raw: pl.DataFrame, contract: ObligationTerms) -> pl.DataFrame:
    """A column of mixed values was made text before it was saved."""
    raw, value, is_order = with_nulls(raw, contract), pl.col("value"), answers(contract, "order")
    asked = raw.select("event", "obligation", "value").filter(raw["obligation"].is_not_null())
    if texts := asked.filter(is_order & value.str.contains(_PYTHON_SPELLING))["value"].unique().to_list():
        rewritten = {text: order_as_json(text) or text for text in texts}
        raw = raw.with_columns(pl.when(is_order).then(value.replace(rewritten)).otherwise(value))
    return raw


def _column(name: str, schema: pl.Schema, log: str) -> pl.Expr:
    written = name if name in schema else next((key for key in schema if key.casefold() == name.casefold()), None)
    if written is None:
        if name in ("t", "event"):
            raise UsageError(Finding("log", no_such("column", name, schema), log))
        return pl.lit(None, pl.String).alias(name)
    if schema[written].is_nested():
        raise UsageError(Finding("log", f'the column "{written}" is nested. Store a list as JSON text.', log))
    keeps_type = name in ("t", "latency") or (name not in LOG_COLUMNS and schema[written] == pl.Boolean)
    return (pl.col(written) if keeps_type else pl.col(written).cast(pl.String)).alias(name)
