"""An Excel workbook. Values become text, as in CSV, and a row's line is its number in the sheet."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any, Literal
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl

from troth.tables import frames
from troth.tables.grid import rows_of
from troth.tables.header import MOST_TITLE_LINES, is_header
from troth.tables.source import NumberedRows, Settings, TableSource
from troth.tables.xlsx_errors import unreadable_cells

_CELL_NAME = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,9})"[^>/]*>')  # of a cell that is not empty
_DAMAGE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, ParseError)
_MIDNIGHT, _DAY_ZERO = " 00:00:00", "1899-12-31 "


def describe(source: TableSource) -> dict[str, Any]:
    """The one visible sheet that has the header."""
    found = {}
    with _opened(source) as workbook:
        for index, name in enumerate(workbook.sheet_names):
            sheet = workbook.load_sheet(index, header_row=None, skip_rows=0, dtypes="string")
            top = pl.DataFrame(sheet).head(MOST_TITLE_LINES).fill_null("").rows()
            lines = [line for line, cells in enumerate(top, 1) if is_header(source, cells)]
            if lines and sheet.visible == "visible":
                found[name] = {"sheet": index, "header_line": lines[0]}
    if len(found) > 1:
        raise source.refusal(f"the sheets {', '.join(found)} could each be the table. Hide or remove all but one.")
    if not found:
        raise source.refusal(source.no_header, 1)
    return found.popitem()[1]


def read(source: TableSource, settings: Settings) -> NumberedRows:
    return rows_of(source, cells_of(source, settings))


def cells_of(source: TableSource, settings: Settings) -> Iterator[tuple[int, list[str]]]:
    """Each row from the header on, with its number. Blank rows are left out."""
    with _opened(source) as workbook:
        texts, numbers = (_columns(workbook, settings["sheet"], kind) for kind in ("string", "float"))
        for line, fault in unreadable_cells(source.unpacked, settings["sheet"]):
            if line is None or line >= settings["header_line"]:
                source.fault(line or settings["header_line"], fault)
    source.raise_faults()
    columns = [_without_filler(list(map(_text, *pair, strict=False))) for pair in zip(texts, numbers, strict=True)]
    grid = ((line, list(cells)) for line, cells in enumerate(zip(*columns, strict=True), 1))
    return ((line, cells) for line, cells in grid if line >= settings["header_line"] and any(cells))


def _columns(workbook: fastexcel.ExcelReader, sheet: int, kind: Literal["string", "float"]) -> list[pl.Series]:
    return pl.DataFrame(workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)).get_columns()


def _text(text: str | None, number: float | None) -> str:
    """Fastexcel rounds a number's text to nine decimals, so that 1e-12 is 0. Excel keeps 15 digits."""
    with suppress(ValueError):
        if text and number is not None and abs(float(text) - number) > 0:
            return format(Decimal(f"{number:.15g}"), "f")
    return text or ""


def _without_filler(column: list[str]) -> list[str]:
    """Excel keeps a date as its midnight, and a time of day as a time on day zero."""
    stamps = {text for text in column if re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+", text)}
    if all(stamp.startswith(_DAY_ZERO) for stamp in stamps):
        return [text.removeprefix(_DAY_ZERO) if text in stamps else text for text in column]
    if all(stamp.endswith(_MIDNIGHT) for stamp in stamps):
        return [text.removesuffix(_MIDNIGHT) if text in stamps else text for text in column]
    return column


@contextmanager
def _opened(source: TableSource) -> Iterator[fastexcel.ExcelReader]:
    with frames.refusing(source, "xlsx"):
        try:
            _check_size(source)
            yield fastexcel.read_excel(source.unpacked)
        except _DAMAGE as error:
            raise ValueError(error) from None


def _check_size(source: TableSource) -> None:
    archive = zipfile.ZipFile(io.BytesIO(source.unpacked))
    source.check_size(sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        # A sheet is loaded as a full rectangle, so one stray cell far from the rest could fill the memory.
        if "worksheets/" in member.filename and (names := _CELL_NAME.findall(archive.read(member))):
            width = max(map(_column_number, {letters for letters, _ in names}))
            source.check_size(cells=width * max(int(row) for _, row in names))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))
