"""Runs from CSV, JSON and JSON Lines: a row for each run, or for each item of each run."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from troth.errors import UsageError
from troth.phases.imports.importers.base import Fields, LoggedRun, flattened, folded, lookup, spellings, text_of
from troth.phases.imports.importers.files import content_of, files_in, refusal
from troth.phases.imports.importers.typed import NumberColumn, start_time
from troth.phases.imports.runs import RunStatus, time_of
from troth.phases.imports.spec import Import
from troth.tables.csv_header import find_header
from troth.tables.dataset import Row, RowReader, decoded, distinct_keys, is_table

_FINISHED = ("finished", "success", "succeeded", "complete", "completed", "done", "ok")
_FAILED = ("failed", "error", "crashed", "killed", "cancelled")


def runs(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    for path in files_in(source, ".csv", ".tsv", ".json", ".jsonl"):
        rows = _Rows(path, spec).read()
        for key in spec.numbers.values():
            _read_numbers(rows, key)
        groups: dict[object, list[tuple[str, Fields]]] = {}
        for index, (where, row) in enumerate(rows):
            keys = [spec.run] if spec.run else wanted
            own = tuple(text_of(lookup(row, key)) for key in keys) if spec.items else index
            groups.setdefault(own, []).append((where, row))
        yield from (_run(group, spec, wanted) for group in groups.values())


class _Rows(RowReader):
    def __init__(self, path: Path, spec: Import) -> None:
        super().__init__(str(path))
        self.path, self.needed = path, [*spec.numbers.values(), *filter(None, [spec.condition, spec.item, spec.run])]
        self.numeric = {name for key in spec.numbers.values() for name in spellings(key)}
        self.decode = json.JSONDecoder(object_pairs_hook=distinct_keys).decode  # a result may be NaN

    def read(self) -> list[tuple[str, Fields]]:
        rows = []
        for where, row in self._rows(decoded(content_of(self.path), self.file)):
            if len(set(map(folded, row))) < len(row):
                raise refusal("two fields differ only in letter case or spaces. Rename one.", where)
            rows.append((where, flattened(row)))
        if self.faults:
            raise UsageError(*self.faults)
        return rows

    def _rows(self, text: str) -> Iterator[tuple[str, Row]]:
        if not is_table(self.file) and (whole := self._whole_json(text)) is not None:
            return ((f"{self.file}, object {number}", row) for number, row in enumerate(whole, 1))
        rows = self.table_rows(text) if is_table(self.file) else self.json_rows(text)
        return ((f"{self.file}:{line}", row) for line, row in rows)

    def _whole_json(self, text: str) -> list[Row] | None:
        """One object or an array of them. None where it may be JSON Lines."""
        if not text.lstrip().startswith("["):
            with suppress(ValueError):
                return [row] if isinstance(row := self.decode(text), dict) else None
            return None
        try:
            rows: list[Row] = self.decode(text)
        except ValueError as error:
            raise refusal(f"not valid JSON ({error}).", self.file) from None
        if not all(isinstance(row, dict) for row in rows):
            raise refusal("expected an array of objects, one for each run or item.", self.file)
        return rows

    def overflows(self, cells: list[str], header: list[str]) -> bool:
        """A decimal comma with no quotes splits a number in two, and may push only a blank cell off the end."""
        pairs = zip(header, pairwise(cells), strict=False) if len(cells) > len(header) else ()
        is_split = (
            re.fullmatch(r"-?\d+,\d+\s*%?", ",".join(pair)) for name, pair in pairs if folded(name) in self.numeric
        )
        return super().overflows(cells, header) or any(is_split)

    def header(self, lines: list[str]) -> tuple[int, str, list[str]]:
        def fits(names: list[str]) -> bool:
            return all(set(spellings(key)) & set(map(folded, names)) for key in self.needed)

        if found := find_header(lines, fits):
            return found[0] - 1, *found[1:]
        raise refusal(f"no header has all the columns that the import names: {', '.join(self.needed)}.", self.file)


def _read_numbers(rows: list[tuple[str, Fields]], key: str) -> None:
    for name in spellings(key):
        column = NumberColumn([row.get(name) for _, row in rows])
        for where, row in (pair for pair in rows if name in pair[1]):
            try:
                row[name] = column.read(row[name])
            except ValueError as error:
                raise refusal(str(error), where) from None


def _run(group: list[tuple[str, Fields]], spec: Import, wanted: Sequence[str]) -> LoggedRun:
    rows = [row for _, row in group]
    starts = []
    for where, row in group:
        try:
            starts += [start_time(cell, spec.timezone)] if (cell := lookup(row, spec.started)) is not None else []
        except ValueError as error:
            raise refusal(str(error), where) from None
    started = min(starts, default=None)
    # Not its line, which changes when rows are added or sorted.
    facts = [f"{key}={text_of(own)}" for key in wanted if (own := lookup(rows[0], key)) is not None and key != "status"]
    name = lookup(rows[0], spec.run) if spec.run else None
    if name is None:
        name = " ".join([*facts, *([f"at {time_of(started)}"] if started else [])]) or "a row with no labels"
    uneven = [key for key in wanted if len({text_of(lookup(row, key)) for row in rows}) > 1]
    fault = f'its rows differ in "{uneven[0]}"' if uneven else None
    item = "item" if lookup(rows[0], "item") is not None else "id"
    return LoggedRun(text_of(name), _status(rows), started, fields=rows[0], rows=rows, item=item, fault=fault)


def _status(rows: list[Fields]) -> RunStatus:
    words = {folded(text_of(row.get("status") or "")) for row in rows} - {"", *_FINISHED}
    return "failed" if words & set(_FAILED) else "unfinished" if words else "finished"
