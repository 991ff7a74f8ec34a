"""Find a table's header below any title, and a CSV file's delimiter with it."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from troth.tables.source import TableSource

MOST_TITLE_LINES = 20

_DELIMITERS = ",;\t|"
_STATED_DELIMITER = re.compile(r'"?sep=([^\w\s"]|\t)"?\s*', re.IGNORECASE)  # Excel's first line


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def find_header(source: TableSource, text: str) -> Header | None:
    delimiters = "\t" + _DELIMITERS if source.file.lower().removesuffix(".gz").endswith(".tsv") else _DELIMITERS
    for number, line in enumerate(islice(io.StringIO(text, newline=None), MOST_TITLE_LINES), 1):
        if number == 1 and (stated := _STATED_DELIMITER.fullmatch(line)):
            delimiters = stated[1]
            continue
        for delimiter in delimiters:
            with suppress(csv.Error):  # a cell far too long for a name
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if is_header(source, cells):
                    return Header(number, delimiter, [cell.strip() for cell in cells])
    return None


def is_header(source: TableSource, cells: Iterable[str]) -> bool:
    return source.is_header([cell.strip().casefold() for cell in cells])
