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
from troth.tables.source import NumberedRows, TableSource

BOM = b"\xef\xbb\xbf"
CHUNK_BYTES = 2**23
# With NaN and Infinity, as Python writes them.
DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=jsonl.distinct_keys)

_TIME_KEY = '"t":'
# Polars turns a list into text without writing these escapes back, and takes half a surrogate pair for a character.
# An escaped letter could also hide a repeated key.
_LOSSY_ESCAPE = re.compile(rb"\\(?:[\\bfrt]|u00[0125]|u006|u007[0-9aA]|u[dD])")


def tables(stream: BufferedReader, log: str, fields: Sequence[str]) -> Iterator[pl.DataFrame]:
    line, rest = 1, b""
    while (block := stream.read(CHUNK_BYTES)) or rest:
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if len(rest) + (block.find(b"\n") + 1 or end or len(block)) > limits.LINE_BYTES:
            refuse(log, [(line, f"over the limit of {limits.LINE_BYTES:,} bytes. Write one row to a line.")])
        if block and not end:
            rest += block
            continue
        chunk, rest = (rest + memoryview(block)[:end]).removeprefix(BOM), block[end:]
        count = _line_count(chunk)
        raw = _read_whole(chunk, fields)
        if raw is not None and raw.height == count and not may_repeat_a_key(chunk, raw):
            yield typed(raw, pl.int_range(line, line + count, eager=True), log)
        else:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            count = _line_count(chunk)
            yield _read_by_line(chunk, line, fields, log)
        line += count


def table_of_objects(source: TableSource, objects: NumberedRows, fields: Sequence[str]) -> pl.DataFrame:
    rows, lines = [], []
    for line, record in objects:
        rows.append(cells_of(record, fields))
        lines.append(line)
    source.raise_faults()
    return table_of(rows, lines, fields, source.file)


def _line_count(chunk: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) + (not chunk.endswith(b"\n"))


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
    values = jsonl.values(source, enumerate(texts, first), DECODER.decode)
    return table_of_objects(source, jsonl.objects(source, values), fields)
