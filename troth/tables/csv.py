"""CSV and TSV, as people, programs and spreadsheets save them. Values stay text."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl

from troth.tables.csv_records import Dialect, fits_unquoted, has_stray_quote, quoting_faults, split_records
from troth.tables.grid import rows_of
from troth.tables.header import Header, find_header
from troth.tables.source import NumberedRows, Settings, TableSource
lazy from troth.tables.text import encoding_of


def describe(source: TableSource) -> dict[str, Any]:
    text = source.text(encoding := encoding_of(source))
    if (header := find_header(source, text)) is None:
        raise source.refusal(source.no_header, 1)
    quoted = is_quoted(text, header)
    return {"encoding": encoding, "delimiter": header.delimiter, "header_line": header.line, "quoted": quoted}


def read(source: TableSource, settings: Settings) -> NumberedRows:
    dialect = Dialect(settings["delimiter"], settings["quoted"])
    return rows_of(source, cells_of(source, source.text(settings["encoding"]), dialect, settings["header_line"]))


def cells_of(source: TableSource, text: str, dialect: Dialect, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each record from a line on, with its line. Blank lines are left out."""
    records = split_records(from_line(text, first_line), dialect, first_line)
    faults = quoting_faults(records, dialect, width=len(records["cells"][0]))
    filled = records.filter(pl.col("record").str.strip_chars() != "")
    for line, cells in filled.select("line", "cells").iter_rows():
        if line in faults:
            source.fault(line, faults[line])
        else:
            yield line, cells


def from_line(text: str, line: int) -> str:
    return text[sum(map(len, islice(io.StringIO(text, newline=""), line - 1))) :] if line > 1 else text


def is_quoted(text: str, header: Header) -> bool:
    """False for a TSV that was plainly written with no quoting, as corpora and Google Sheets write it."""
    if header.delimiter != "\t" or '"' not in text:
        return True
    dialect, record = Dialect("\t"), pl.col("record")
    records = split_records(from_line(text, header.line), dialect, header.line)
    has_escape = pl.col("is_valid") & ~has_stray_quote(dialect) & record.str.contains('[^\t"]""')
    was_quoted = record.first().str.contains('"') | has_escape.any()
    was_not = has_stray_quote(dialect).any() & fits_unquoted(dialect, len(header.names)).all()
    return bool(records.select(was_quoted | ~was_not).item())
