"""Read a log a chunk at a time, as the typed tables that the monitor judges."""

import re
import sys
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

import polars as pl

from troth.errors import Finding, UsageError
from troth.phases.obligations.logs import delimited, json_lines, parquet, whole_files
from troth.phases.obligations.logs.sheet_times import unless_days_or_seconds
from troth.phases.obligations.spec import ObligationTerms
from troth.tables.formats import JSON_DOCUMENT

STANDARD_INPUT = "-"

_JSON_START = re.compile(rb"\{|\[\s*[{\]]|\Z")


def read_log(log: str, contract: ObligationTerms) -> Iterator[pl.DataFrame]:
    try:
        with _opened(log) as stream:
            yield from _tables(stream, log, contract)
    except OSError as error:
        raise UsageError(Finding("log", f"cannot read the log: {error.strerror or error}.", log)) from None


def _opened(log: str) -> BufferedReader:
    return open(sys.stdin.fileno(), "rb", closefd=False) if log == STANDARD_INPUT else Path(log).open("rb")


def _tables(stream: BufferedReader, log: str, contract: ObligationTerms) -> Iterator[pl.DataFrame]:
    start = stream.peek().removeprefix(json_lines.BOM).lstrip()
    suffix = Path(log).suffix.lower()
    if start.startswith(b"PAR1") or suffix == ".parquet":
        if log == STANDARD_INPUT:
            raise UsageError(Finding("log", "Parquet cannot be read from a pipe. Give the file's path.", log))
        return parquet.tables(log, contract)
    if start.startswith(b"PK\x03\x04") or suffix == ".xlsx":
        return unless_days_or_seconds(whole_files.workbook_tables(stream, log, contract), log)
    if suffix in (".csv", ".tsv") or not (suffix in (".jsonl", ".ndjson", ".json") or _JSON_START.match(start)):
        return unless_days_or_seconds(delimited.tables(stream, log, contract), log)
    if JSON_DOCUMENT.match(start):
        return whole_files.json_tables(stream, log, contract)
    return json_lines.tables(stream, log, contract.fields)
