"""Logs that cannot be read a chunk at a time: a JSON array, and an Excel workbook."""

from collections.abc import Iterator
from io import BufferedReader

import polars as pl

from troth.phases.obligations.logs import delimited, json_lines
from troth.phases.obligations.spec import ObligationTerms
from troth.records import limits
from troth.tables import json
from troth.tables.header import Header
from troth.tables.source import TableSource
lazy from troth.tables import xlsx


def json_tables(stream: BufferedReader, log: str, contract: ObligationTerms) -> Iterator[pl.DataFrame]:
    source = _source(stream, log)
    yield json_lines.table_of_objects(source, json.rows_of(source, json_lines.DECODER), contract.fields)


def workbook_tables(stream: BufferedReader, log: str, contract: ObligationTerms) -> Iterator[pl.DataFrame]:
    source = _source(stream, log)
    (line, names), *rows = xlsx.cells_of(source, xlsx.describe(source))
    reader = delimited.CellLog(log, contract, Header(line, "\t", [name.strip() for name in names]))
    yield reader.table(pl.DataFrame(rows, schema={"line": pl.Int64, "cells": pl.List(pl.String)}, orient="row"))


def _source(stream: BufferedReader, log: str) -> TableSource:
    source = delimited.source_of(stream.read(limits.TEXT_BYTES + 1), log)
    if len(source.content) > limits.TEXT_BYTES:
        raise source.refusal(f"over the limit of {limits.TEXT_BYTES:,} bytes. Save it as JSON Lines, CSV or Parquet.")
    return source
