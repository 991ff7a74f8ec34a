"""Find a CSV file's header, below any title and whatever its delimiter."""

import csv
from collections.abc import Callable, Iterable
from itertools import islice

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20


def find_header(lines: Iterable[str], fits: Callable[[list[str]], bool]) -> tuple[int, str, list[str]] | None:
    """The first line whose names, case-folded, fit: its number, its delimiter, and the names. Reads no further."""
    for number, line in enumerate(islice(lines, _MOST_TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            names = [name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            if fits([name.casefold() for name in names]):
                return number, delimiter, names
    return None
