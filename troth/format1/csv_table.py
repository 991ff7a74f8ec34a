"""`csv/1`: CSV and TSV as the first release read them, quirks included. Only data frozen by it is read this way."""

import csv
import io

from troth.records import limits
from troth.tables.source import NumberedRows, Settings, TableSource

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20


def read(source: TableSource, settings: Settings) -> NumberedRows:
    csv.field_size_limit(limits.TEXT_BYTES)
    lines = list(io.StringIO(source.text(), newline=""))
    header_line, delimiter, header = _find_header(source, lines)
    if repeated := [name for name in header if name and header.count(name) > 1]:
        source.fault(header_line, f'two columns are named "{repeated[0]}". Rename one.')
    reader = csv.reader(lines[header_line:], delimiter=delimiter, strict=True, skipinitialspace=True)
    named_width = max(index for index, name in enumerate(header) if name) + 1
    line = header_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                if len(cells) < named_width or any(cell.strip() for cell in cells[len(header) :]):
                    advice = f"Quote a value that holds {delimiter!r}."
                    source.fault(line, f"{len(cells)} values stand under {named_width} columns. {advice}")
                elif [cell.strip() for cell in cells] != header:
                    pairs = zip(header, cells, strict=False)
                    yield line, {name: cell.replace("\r\n", "\n") for name, cell in pairs if name}
            line = header_line + 1 + reader.line_num
    except csv.Error as error:
        source.fault(line, f"not valid CSV ({error}). Close each quote, and double a quote inside a value.")


def _find_header(source: TableSource, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            names = [name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            if source.is_header([name.casefold() for name in names]):
                return number, delimiter, names
    raise source.refusal(source.no_header, 1)
