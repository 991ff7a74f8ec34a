"""Rows from cells of text under a header, as CSV and spreadsheets hold them."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from troth.tables.source import NumberedRows, TableSource

_SPLIT_NUMBER = re.compile(r"-?\d+,\d+\s*%?")


def rows_of(source: TableSource, grid: Iterator[tuple[int, list[str]]]) -> NumberedRows:
    """The grid starts at its header. Blank rows, a repeated header and columns with no name are left out."""
    line, cells = next(grid, (1, []))
    header = [cell.strip() for cell in cells]
    if not any(header):
        source.raise_faults()
        raise source.refusal(source.no_header, line)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        source.fault(line, f'two columns are named "{repeated[0]}". Rename one.')
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, cells in grid:
        # In a single column, these could be values.
        if len(header) > 1 and (not "".join(cells).strip() or [cell.strip() for cell in cells] == header):
            continue
        if len(cells) < width or (len(cells) > len(header) and _overflows(source, cells, header)):
            source.fault(line, f"{len(cells)} values stand under {width} columns. Quote one that holds the delimiter.")
        else:
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _overflows(source: TableSource, cells: list[str], header: list[str]) -> bool:
    if "".join(cells[len(header) :]).strip():
        return True
    # A decimal comma with no quotes splits a number in two, and may push only a blank cell off the end.
    return source.holds_numbers is not None and any(
        source.holds_numbers(name) and _SPLIT_NUMBER.fullmatch(",".join(pair))
        for name, pair in zip(header, pairwise(cells), strict=False)
    )
