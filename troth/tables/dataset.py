"""Read a data set from JSON Lines or CSV."""

import csv
import gzip
import io
import json
import random
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from troth.contracts.schema import DataSpec
from troth.errors import Finding, UsageError, no_such
from troth.records import limits
from troth.records.canonical import as_text, sha256
from troth.tables.csv_header import find_header

Row = dict[str, Any]

_STANDARD_FIELDS = ("id", "input", "expected")
_MOST_FAULTS = 20


@dataclass(frozen=True, eq=False)
class DataSet:
    file: str
    digest: str
    secret: str
    """A second digest, which is never recorded: only someone who has the data can compute it."""
    rows: list[Row]
    lines: list[int]

    def where(self, index: int) -> str:
        return f"{self.file}:{self.lines[index]}"

    @cached_property
    def ids(self) -> list[str]:
        return [as_text(row["id"]) for row in self.rows]

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(key for row in self.rows for key in row))

    @cached_property
    def secret_order(self) -> list[int]:
        """An order of the rows that nobody can tell without the data. A row's place would be as good as its id."""
        order = list(range(len(self.rows)))
        random.Random(self.secret).shuffle(order)
        return order


def texts_in(value: Any) -> Iterator[str]:
    """The text of each leaf of a JSON value."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif value is not None:
        yield as_text(value)


def read_data(content: bytes, spec: DataSpec) -> DataSet:
    text, reader = decoded(content, spec.file), _Reader(spec)
    for line, row in reader.table_rows(text) if is_table(spec.file) else reader.json_rows(text):
        reader.add(line, row)
    if not reader.rows and not reader.faults:
        reader.fault(1, "the file has no rows. Add some.")
    if reader.faults:
        raise UsageError(*reader.faults)
    return DataSet(spec.file, sha256(content), sha256(b"troth secret" + content), reader.rows, reader.lines)


def decoded(content: bytes, file: str) -> str:
    plain = _unpacked(content, file) if file.lower().endswith(".gz") else content
    try:
        return plain.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = plain.count(b"\n", 0, error.start) + 1
        raise UsageError(Finding("data", "this is not UTF-8. Save the file as UTF-8.", f"{file}:{line}")) from None


def is_table(file: str) -> bool:
    return file.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def _unpacked(content: bytes, file: str) -> bytes:
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(Finding("data", f"this is not a whole gzip file ({error}).", file)) from None
    if len(plain) > limits.TEXT_BYTES:
        raise UsageError(Finding("data", f"unpacked, this is over the limit of {limits.TEXT_BYTES:,} bytes.", file))
    return plain


def _refuse_constant(word: str) -> None:
    raise ValueError(f"{word} is not a finite number")


def _finite_float(text: str) -> float:
    if abs(number := float(text)) == float("inf"):
        _refuse_constant(text)
    return number


def distinct_keys(pairs: list[tuple[str, Any]]) -> Row:
    if len(row := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'the key "{max(keys, key=keys.count)}" is given twice')
    return row


def depth(value: Any) -> int:
    level, levels = [value], 0
    while nested := [item for item in level if isinstance(item, (dict, list))]:
        level = [part for item in nested for part in (item.values() if isinstance(item, dict) else item)]
        levels += 1
    return levels


class RowReader(ABC):
    """The rows of a table or of JSON Lines, each with its line."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.faults: list[Finding] = []
        self.decode = json.JSONDecoder(
            parse_constant=_refuse_constant, parse_float=_finite_float, object_pairs_hook=distinct_keys
        ).decode

    @abstractmethod
    def header(self, lines: list[str]) -> tuple[int, str, list[str]]:
        """How many lines stand above a table's header, its delimiter, and its names."""

    def fault(self, line: int, message: str) -> None:
        self.faults.append(Finding("data", message, f"{self.file}:{line}"))
        if len(self.faults) >= _MOST_FAULTS:
            raise UsageError(*self.faults)

    def overflows(self, cells: list[str], header: list[str]) -> bool:
        return any(cell.strip() for cell in cells[len(header) :])

    def json_rows(self, text: str) -> Iterator[tuple[int, Row]]:
        if text.lstrip().startswith("["):
            message = "this is a JSON array. Write one object to a line, with no brackets or commas around them."
            raise UsageError(Finding("data", message, f"{self.file}:1"))
        # Not splitlines(): it also breaks at U+2028, which JSON allows inside a string.
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if not (line := line.lstrip("\ufeff").strip()):
                continue
            try:
                row = self.decode(line)
                if line.count("[") + line.count("{") > limits.ROW_DEPTH and depth(row) > limits.ROW_DEPTH:
                    raise RecursionError
                if "\\ud" in line.lower():
                    json.dumps(row, ensure_ascii=False).encode()
            except RecursionError:
                self.fault(number, f"nested past the limit of {limits.ROW_DEPTH} levels.")
            except ValueError as error:
                reason = error.msg if isinstance(error, json.JSONDecodeError) else error
                self.fault(number, f"not a valid row ({reason}). Write one JSON object to a line.")
            else:
                if isinstance(row, dict):
                    yield number, row
                else:
                    self.fault(number, 'expected one JSON object to a line, as in {"input": ..., "expected": ...}.')

    def table_rows(self, text: str) -> Iterator[tuple[int, Row]]:
        csv.field_size_limit(limits.TEXT_BYTES)
        lines = list(io.StringIO(text, newline=""))
        skipped, delimiter, header = self.header(lines)
        if repeated := [name for name in header if name and header.count(name) > 1]:
            self.fault(skipped + 1, f'two columns are named "{repeated[0]}". Rename one.')
        reader = csv.reader(lines[skipped + 1 :], delimiter=delimiter, strict=True, skipinitialspace=True)
        named_width = max(index for index, name in enumerate(header) if name) + 1
        line = skipped + 2
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    if len(cells) < named_width or self.overflows(cells, header):
                        advice = f"Quote a value that holds {delimiter!r}."
                        self.fault(line, f"{len(cells)} values stand under {named_width} columns. {advice}")
                    elif [cell.strip() for cell in cells] != header:
                        pairs = zip(header, cells, strict=False)
                        yield line, {name: cell.replace("\r\n", "\n") for name, cell in pairs if name}
                line = skipped + 2 + reader.line_num
        except csv.Error as error:
            self.fault(line, f"not valid CSV ({error}). Close each quote, and double a quote inside a value.")


class _Reader(RowReader):
    def __init__(self, spec: DataSpec) -> None:
        super().__init__(spec.file)
        own_names = dict[str, str](spec.columns.items())
        self.standard = {own_names.get(field, field).strip().casefold(): field for field in _STANDARD_FIELDS}
        self.input_name = own_names.get("input", "input")
        self.mapped = own_names
        self.names: dict[tuple[str, ...], list[str]] = {}
        self.rows: list[Row] = []
        self.lines: list[int] = []
        self.id_lines: dict[str, int] = {}

    def header(self, lines: list[str]) -> tuple[int, str, list[str]]:
        """The first line that names the input column."""
        if found := find_header(lines, lambda names: "input" in map(self.standard.get, names)):
            number, delimiter, names = found
            return number - 1, delimiter, names
        message = f'no header has the column "{self.input_name}". Add one, or give `columns: {{input: NAME}}`.'
        raise UsageError(Finding("data", message, f"{self.file}:1"))

    def rename(self, key: str) -> str:
        """A standard field's name, whatever the file calls it. A column that a mapped one displaces is kept apart."""
        return self.standard.get(key.strip().casefold()) or (f"{key}_" if key in self.mapped else key)

    def add(self, line: int, written: Row) -> None:
        if (keys := tuple(written)) not in self.names:
            self.names[keys] = [self.rename(key) for key in keys]
        row = dict(zip(self.names[keys], written.values(), strict=True))
        if len(row) < len(written):
            self.fault(line, "two fields differ only in letter case. Rename one.")
        missing = [name for field, name in ({"input": self.input_name} | self.mapped).items() if field not in row]
        if missing:
            self.fault(line, no_such("field", missing[0], keys))
        elif row["input"] is None or (isinstance(row["input"], str) and not row["input"].strip()):
            self.fault(line, "the input is empty. Give one, or remove the row.")
        name = as_text(row.setdefault("id", str(len(self.rows) + 1)))
        if self.id_lines.setdefault(name, line) != line:
            self.fault(line, f'the id "{name}" is on line {self.id_lines[name]} too. Give each row its own.')
        self.rows.append(row)
        self.lines.append(line)
