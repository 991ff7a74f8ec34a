"""A JSON Lines log. Polars reads a chunk when it can. Python reads the others, and can name the line at fault."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from io import BufferedReader

import numpy as np
import polars as pl

from troth.phases.obligations.logs.repeated_keys import may_repeat_a_key
from troth.phases.obligations.monitor.rows import cells_of, is_exact_as_float, refuse, table_of, typed
from troth.phases.obligations.spec import LOG_COLUMNS
from troth.records import limits
from troth.tables import jsonl
from troth.tables.source import TableSource

BOM = b"\xef\xbb\xbf"
CHUNK_BYTES = 2**23

_TIME_KEY = '"t":'
# Polars turns a list into text without writing these escapes back, and takes half a surrogate pair for a character.
# An escaped letter could also hide a repeated key.
_LOSSY_ESCAPE = re.compile(rb"\\(?:[\\bfrt]|u00[0125]|u006|u007[0-9aA]|u[dD])")


def tables(stream: BufferedReader, log: str, fields: Sequence[str]) -> Iterator[pl.DataFrame]:
    line = 1
    while chunk := stream.read(CHUNK_BYTES):
        rest = stream.readline(limits.LINE_BYTES)
        chunk = (chunk + rest).removeprefix(BOM)
        count = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) + (not chunk.endswith(b"\n"))
        if len(rest) == limits.LINE_BYTES:
            refuse(
                log, [(line + count - 1, f"over the limit of {limits.LINE_BYTES:,} bytes. Write one row to a line.")]
            )
        raw = _read_whole(chunk, fields)
        if raw is not None and raw.height == count and not may_repeat_a_key(chunk, raw):
            yield typed(raw, pl.int_range(line, line + count, eager=True), log)
        else:
            yield _read_by_line(chunk, line, fields, log)
        line += count


def _read_whole(chunk: bytes, fields: Sequence[str]) -> pl.DataFrame | None:
    if b"\\" in chunk and _LOSSY_ESCAPE.search(chunk):
        return None
    schema: dict[str, type[pl.DataType]] = dict.fromkeys((*LOG_COLUMNS, *fields), pl.String)
    is_quoted = chunk[:4096].partition(_TIME_KEY.encode())[2].lstrip().startswith(b'"')
    try:
        raw = pl.read_ndjson(
            chunk, schema=schema | {"latency": pl.Float64, "t": pl.String if is_quoted else pl.Float64}
        )
        if is_quoted:
            return raw if raw["t"].str.contains(":", literal=True).all() else None
        if raw["t"].has_nulls():
            return None
        if is_exact_as_float(raw["t"]):
            return raw
        digits = _time_digits(chunk)
    except pl.exceptions.PolarsError:
        return None
    return raw.with_columns(t=digits) if digits.cast(pl.Float64, strict=False).equals(raw["t"]) else None


def _time_digits(chunk: bytes) -> pl.Series:
    """Each `t` as it was typed: a double cannot hold an epoch time's nanoseconds."""
    lines = pl.read_csv(chunk, has_header=False, separator="\0", quote_char=None, schema={"line": pl.String})["line"]
    after_key = lines.str.slice(lines.str.find(_TIME_KEY, literal=True) + len(_TIME_KEY), 40)
    return after_key.str.split_exact(",", 0).struct[0].str.strip_chars(" }")


def _read_by_line(chunk: bytes, first: int, fields: Sequence[str], log: str) -> pl.DataFrame:
    source = TableSource(chunk, log, code="log")
    try:
        texts = chunk.decode().split("\n")
    except UnicodeDecodeError as error:
        line = first + chunk.count(b"\n", 0, error.start)
        raise source.refusal("this is not UTF-8. Save the file as UTF-8.", line) from None
    # With NaN and Infinity, as Python writes them.
    decode = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=jsonl.distinct_keys).decode
    rows, lines = [], []
    for line, record in jsonl.objects(source, jsonl.values(source, enumerate(texts, first), decode)):
        rows.append(cells_of(record, fields))
        lines.append(line)
    source.raise_faults()
    return table_of(rows, lines, fields, log)
