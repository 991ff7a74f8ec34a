"""Runs from a table in any format: a row for each run, or for each item of each run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from troth.phases.imports.importers.base import Fields, LoggedRun, flattened, folded, lookup, spellings, text_of
from troth.phases.imports.importers.files import content_of, files_in, refusal
from troth.phases.imports.importers.typed import start_time
from troth.phases.imports.runs import RunStatus, time_of
from troth.phases.imports.spec import Import
from troth.records.table_format import TableFormat
from troth.tables.dataset import read_rows
from troth.tables.formats import SUFFIXES, describe
from troth.tables.numbers import NumberColumn
from troth.tables.source import Row, TableSource

_FINISHED = ("finished", "success", "succeeded", "complete", "completed", "done", "ok")
_FAILED = ("failed", "error", "crashed", "killed", "cancelled")


def runs(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    labels = [*wanted, *(([spec.item] if spec.item else ["item", "id"]) if spec.items else [])]
    numeric = _numeric_names(spec)
    for path in files_in(source, *SUFFIXES):
        table = table_at(path, spec)
        rows = placed_rows(table, describe(table))
        results = [(where, result) for where, row in rows for result in _results_in(row, labels, numeric, where)]
        beside = [row[name] for _, row in results for name in numeric if name in row]
        yield from runs_in(results, spec, wanted, beside)


def table_at(path: Path, spec: Import) -> TableSource:
    needed = [*spec.numbers.values(), *filter(None, [spec.condition, spec.item, spec.run])]
    numeric = _numeric_names(spec)
    return TableSource(
        content_of(path),
        str(path),
        is_header=lambda names: all(set(spellings(key)) & set(map(folded, names)) for key in needed),
        no_header=f"no header has all the columns that the import names: {', '.join(needed)}.",
        holds_numbers=lambda name: folded(name) in numeric,
        allows_nan=True,
        code="import",
    )


def placed_rows(table: TableSource, table_format: TableFormat) -> list[tuple[str, Fields]]:
    """Each row with its file and line."""
    rows = [(f"{table.file}:{line}", row) for line, row in read_rows(table, table_format)]
    table.raise_faults()
    return [(where, _fields(row, where)) for where, row in rows]


def runs_in(
    rows: list[tuple[str, Fields]], spec: Import, wanted: Sequence[str], beside: Sequence[object] = ()
) -> list[LoggedRun]:
    for key in spec.numbers.values():
        _read_numbers(rows, key, beside)
    groups: dict[object, list[tuple[str, Fields]]] = {}
    for index, (where, row) in enumerate(rows):
        keys = [spec.run] if spec.run else wanted
        run = tuple(text_of(lookup(row, key)) for key in keys) if spec.items else index
        groups.setdefault(run, []).append((where, row))
    return [_run(group, spec, wanted) for group in groups.values()]


def _numeric_names(spec: Import) -> set[str]:
    return {name for key in spec.numbers.values() for name in spellings(key)}


def _fields(row: Row, where: str) -> Fields:
    if len(set(map(folded, row))) < len(row):
        raise refusal("two fields differ only in letter case or spaces. Rename one.", where)
    return flattened(row)


def _results_in(row: Fields, labels: Sequence[str], numeric: set[str], where: str) -> list[Fields]:
    """The row, or the results that it lists: objects with a number, and with a label that it lacks, such as the seed.

    Each inherits the row's other fields, but not its numbers, which would be a summary.
    """
    lists = {name: value for name, value in row.items() if isinstance(value, list)}
    if not lists:
        return [row]
    shared = {name: value for name, value in row.items() if name not in lists and name not in numeric}
    lacking = [label for label in labels if lookup(row, label) is None]
    results = []
    for items in lists.values():
        listed = [
            result
            for item in items
            if isinstance(item, dict)
            for result in _results_in(shared | _fields(item, where), labels, numeric, where)
        ]
        has_label = any(lookup(result, label) is not None for result in listed for label in lacking)
        if has_label and any(name in result for result in listed for name in numeric):
            results += listed
    return results or [row]


def _read_numbers(rows: list[tuple[str, Fields]], key: str, beside: Sequence[object]) -> None:
    for name in spellings(key):
        column = NumberColumn([row.get(name) for _, row in rows], beside)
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
    labels = {key: lookup(rows[0], key) for key in wanted if key != "status"}
    facts = [f"{key}={text_of(value)}" for key, value in labels.items() if value is not None]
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
