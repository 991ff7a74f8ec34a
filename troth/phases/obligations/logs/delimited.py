"""A CSV log, as people and spreadsheets save it."""

import csv
import io
from collections.abc import Iterator

import polars as pl

from troth.errors import Finding, UsageError
from troth.phases.obligations.logs.cell_text import NULL, order_as_json, verbatim_events
from troth.phases.obligations.monitor.rows import MOST_FAULTS, NAN, Cells, refuse, table_of
from troth.phases.obligations.spec import ANSWER, LOG_COLUMNS, ObligationTerms
from troth.records import limits
from troth.tables.csv_header import find_header

CHUNK_ROWS = 50_000

_EVENT, _OBLIGATION, _VALUE = map(LOG_COLUMNS.index, ("event", "obligation", "value"))


def tables(stream: io.BufferedReader, log: str, contract: ObligationTerms) -> Iterator[pl.DataFrame]:
    csv.field_size_limit(limits.LINE_BYTES)
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        try:
            yield from _Reader(text, log, contract).tables()
        except UnicodeDecodeError:
            raise UsageError(Finding("log", "this is not UTF-8. Save the file as UTF-8.", log)) from None


class _Reader:
    def __init__(self, text: io.TextIOWrapper, log: str, contract: ObligationTerms) -> None:
        self.log, self.fields = log, contract.fields
        self.fidelities = {name: each.fidelity for name, each in contract.obligations.items()}
        self.verbatim = verbatim_events(contract)
        self.header_line, self.delimiter, self.header = self._find_header(text)
        names = [name.casefold() for name in (*LOG_COLUMNS, *self.fields)]
        refuse(
            log,
            [(self.header_line, f'two columns are named "{name}".') for name in names if self.header.count(name) > 1],
        )
        self.columns = [self.header.index(name) if name in self.header else None for name in names]
        self.width = max(index for index, name in enumerate(self.header) if name) + 1
        self.last_line = ""
        self.reader = csv.reader(
            self._remembering(text), delimiter=self.delimiter, strict=True, skipinitialspace=not self.verbatim
        )

    def _remembering(self, text: io.TextIOWrapper) -> Iterator[str]:
        for line in text:
            self.last_line = line
            yield line

    def _find_header(self, text: io.TextIOWrapper) -> tuple[int, str, list[str]]:
        if found := find_header(text, lambda names: "t" in names and "event" in names):
            number, delimiter, names = found
            return number, delimiter, [name.casefold() for name in names]
        message = 'no header has the columns "t" and "event". Give a CSV that has them, JSON Lines or Parquet.'
        raise UsageError(Finding("log", message, f"{self.log}:1"))

    def tables(self) -> Iterator[pl.DataFrame]:
        while True:
            rows: list[Cells] = []
            lines: list[int] = []
            faults: list[tuple[int, str]] = []
            while len(rows) < CHUNK_ROWS and len(faults) < MOST_FAULTS:
                line = self.header_line + self.reader.line_num + 1
                try:
                    if (cells := next(self.reader, None)) is None:
                        break
                    if row := self._row(cells):
                        rows.append(row)
                        lines.append(line)
                except csv.Error as error:
                    faults.append((line, f"not valid CSV ({error}). Close each quote, and double one inside a value."))
                except UsageError as error:
                    faults.append((line, str(error)))
            refuse(self.log, faults)
            if not rows:
                return
            yield table_of(rows, lines, self.fields, self.log)

    def _row(self, cells: list[str]) -> Cells | None:
        """None for a blank row or a repeated header. A short row has left out its empty cells."""
        if len(cells) > self.width and any(cell.strip() for cell in cells[len(self.header) :]):
            raise _fault(
                f"{len(cells)} values stand under {self.width} columns. Quote one that holds {self.delimiter!r}."
            )
        if len(cells) < self.width and not self.last_line.endswith("\n") and any(map(str.strip, cells)):
            raise _fault(
                f"the log ends after {len(cells)} of this row's {self.width} values. Finish or remove the row."
            )
        cells += [""] * (self.width - len(cells))
        row = [None if index is None else cells[index].strip() or None for index in self.columns]
        if not any(row) or (row[0] in ("t", "T") and str(row[_EVENT]).casefold() == "event"):
            return None
        fidelity = self.fidelities.get(row[_OBLIGATION] or "") if row[_EVENT] == ANSWER else None
        if row[_EVENT] in self.verbatim or (fidelity and fidelity.kind == "verbatim"):
            row[_VALUE] = None if (index := self.columns[_VALUE]) is None else cells[index] or None
        elif row[_VALUE] == NULL or (row[_VALUE] == NAN and row[_EVENT] != ANSWER):
            row[_VALUE] = None
        # A cell that a spreadsheet spelled another way must not pass for a wrong answer.
        if fidelity and fidelity.kind == "order":
            if (order := order_as_json(row[_VALUE] or "[]")) is None:
                raise _fault(f'{row[_VALUE]!r:.60} is no list. Write an order as JSON, as in ["up", "down"].')
            row[_VALUE] = order
        elif fidelity and fidelity.is_numeric:
            try:
                float(row[_VALUE] or 0)
            except ValueError:
                raise _fault(f"{row[_VALUE]!r:.60} is no number. Write it as in 1.5, or leave it empty.") from None
        return row


def _fault(message: str) -> UsageError:
    return UsageError(Finding("log", message))
