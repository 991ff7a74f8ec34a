"""Decide how a file is read, from its name and its first bytes. Each reader is imported only if it is needed."""

import re

from troth.records.table_format import TableFormat
from troth.tables.source import TableSource
lazy from troth.tables import csv, xlsx

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".arrow", ".feather", ".xlsx")

_OLD_OR_LOCKED_WORKBOOK = b"\xd0\xcf\x11\xe0"
# An array, or an object that its first line does not close.
JSON_DOCUMENT = re.compile(rb"(\xef\xbb\xbf)?\s*(\[|\{([^\r\n]*[\[{,:])?[ \t]*[\r\n])")


def describe(source: TableSource) -> TableFormat:
    content, name = source.unpacked, source.file.lower().removesuffix(".gz")
    if name.endswith(".parquet") or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        return TableFormat(method="parquet/1")
    if name.endswith((".arrow", ".feather")):
        return TableFormat(method="arrow/1")
    if content.startswith(_OLD_OR_LOCKED_WORKBOOK):
        raise source.refusal("this is an old Excel workbook, or one with a password. Save it as plain .xlsx.")
    if name.endswith(".xlsx") or content.startswith(b"PK\x03\x04"):
        return TableFormat(method="xlsx/1", settings=xlsx.describe(source))
    if name.endswith((".csv", ".tsv")):
        return TableFormat(method="csv/2", settings=csv.describe(source))
    return TableFormat(method="json/1" if JSON_DOCUMENT.match(content) else "jsonl/1")
