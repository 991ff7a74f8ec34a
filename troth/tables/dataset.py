"""A data set: a file's rows under the standard field names.

Every method's rows pass through here, so a change to how fields are named or rows are numbered needs new methods.
"""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from troth.errors import no_such
from troth.records.canonical import as_text, sha256
from troth.records.table_format import TableFormat
from troth.registry import READERS
from troth.tables.source import NumberedRows, TableSource
from troth.tables.source import Row as Row
lazy from troth.tables.formats import describe

_STANDARD_FIELDS = ("id", "input", "expected")


@dataclass(frozen=True, eq=False)
class DataSet:
    file: str
    digest: str
    secret: str
    """A second digest, which is never recorded: only someone who has the data can compute it."""
    rows: list[Row]
    lines: list[int]
    table_format: TableFormat | None = None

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


def describe_file(content: bytes, file: str, columns: Mapping[str, str]) -> TableFormat:
    """Decide how a file is read. `columns` has the file's names for the standard fields."""
    return _Collector(content, file, columns).describe()


def read_data(
    content: bytes, file: str, columns: Mapping[str, str], table_format: TableFormat | None = None
) -> DataSet:
    """If a format is given, nothing is guessed."""
    collector = _Collector(content, file, columns)
    source, table_format = collector.source, table_format or collector.describe()
    for line, row in read_rows(source, table_format):
        collector.add(line, row)
    if not collector.rows and not source.faults:
        source.fault(1, "the file has no rows. Add some.")
    source.raise_faults()
    secret = sha256(b"troth secret" + content)
    return DataSet(file, sha256(content), secret, collector.rows, collector.lines, table_format)


def read_rows(source: TableSource, table_format: TableFormat) -> NumberedRows:
    """The rows as the file has them. The faults of single rows are left in the source."""
    rows: NumberedRows = READERS.load(table_format.method)(source, table_format.settings)
    return rows


class _Collector:
    def __init__(self, content: bytes, file: str, columns: Mapping[str, str]) -> None:
        self.columns = dict(columns)
        self.required = {"input": "input"} | self.columns
        self.standard = {columns.get(field, field).strip().casefold(): field for field in _STANDARD_FIELDS}
        advice = "Add one, or give `columns: {input: NAME}`."
        self.source = TableSource(
            content,
            file,
            is_header=lambda names: "input" in map(self.standard.get, names),
            no_header=f'no header has the column "{self.required["input"]}". {advice}',
        )
        self.names: dict[tuple[str, ...], list[str]] = {}
        self.rows: list[Row] = []
        self.lines: list[int] = []
        self.id_lines: dict[str, int] = {}

    def describe(self) -> TableFormat:
        return describe(self.source)

    def rename(self, key: str) -> str:
        """A standard field's name, whatever the file calls it. A column that a mapped one displaces is kept apart."""
        return self.standard.get(key.strip().casefold()) or (f"{key}_" if key in self.columns else key)

    def add(self, line: int, written: Row) -> None:
        if (keys := tuple(written)) not in self.names:
            self.names[keys] = [self.rename(key) for key in keys]
        row = dict(zip(self.names[keys], written.values(), strict=True))
        if len(row) < len(written):
            self.source.fault(line, "two fields differ only in letter case. Rename one.")
        if missing := [name for field, name in self.required.items() if field not in row]:
            self.source.fault(line, no_such("field", missing[0], keys))
        elif row["input"] is None or (isinstance(row["input"], str) and not row["input"].strip()):
            self.source.fault(line, "the input is empty. Give one, or remove the row.")
        name = as_text(row.setdefault("id", str(len(self.rows) + 1)))
        if name in self.id_lines:
            self.source.fault(line, f'the id "{name}" is on line {self.id_lines[name]} too. Give each row its own.')
        self.id_lines.setdefault(name, line)
        self.rows.append(row)
        self.lines.append(line)
