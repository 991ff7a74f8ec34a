"""Read the answers or the numbers that a script wrote. What could be read in two ways is refused."""

import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from troth.errors import UsageError
from troth.records.canonical import as_text
from troth.tables import json as json_table
from troth.tables.dataset import read_rows
from troth.tables.formats import describe
from troth.tables.header import find_header
from troth.tables.numbers import NumberColumn
from troth.tables.source import Row, TableSource
from troth.tables.text import encoding_of
lazy from troth.tables import csv, csv_records

PRINTED = "what it printed"
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt")
_BINARY_SUFFIXES = (".parquet", ".xlsx")

_ANSWER_NAMES = (
    "answer", "answers", "prediction", "predictions", "pred", "preds", "predicted", "predicted_label", "y_pred",
    "output", "response", "label",
)  # fmt: skip
_STEP_NAMES = ("step", "global_step", "epoch", "iteration", "iter")
_NUMBER_START = re.compile(r"[-+\u2212]?([.,]?[0-9]|(nan|inf|infinity)\b)", re.IGNORECASE)
_MOST_POINTS = 10_000

Numbers = dict[str, float | None]


class OutputError(Exception):
    """Its first argument is fit for the record. A second may quote what the script wrote."""


def _key(name: object) -> str:
    """So that `Val/Loss` and `val loss` are both val_loss."""
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


@contextmanager
def _reading() -> Iterator[None]:
    """A reader's finding may quote the file, so it stays out of the record."""
    try:
        yield
    except UsageError as error:
        raise OutputError("its output cannot be read as a table.", str(error)) from None


def _source(file: str, content: bytes, names: Sequence[str]) -> TableSource:
    keys = set(map(_key, names))

    def is_header(cells: list[str]) -> bool:  # under the wrong delimiter, `,pred` would be one name that fits
        return any(_key(cell) in keys and not re.search(r"[,;\t|]", cell) for cell in cells)

    return TableSource(content, file, is_header, f"no header has one of: {', '.join(names)}.", allows_nan=True)


def _lines(text: str) -> list[str]:
    return [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]


def _binary_table(source: TableSource) -> list[Row]:
    rows = [row for _, row in read_rows(source, describe(source))]
    source.raise_faults()
    return rows


def _table(source: TableSource, text: str) -> list[Row] | None:
    """The rows under the first header that has one of the names."""
    if find_header(source, text) is None:
        return None
    rows = [row for _, row in csv.read(source, csv.describe(source))]
    source.raise_faults()
    return rows


def _only_column(source: TableSource, text: str) -> list[str]:
    """The values of a table with no header."""
    dialect = csv_records.Dialect("\t" if source.file.lower().endswith(".tsv") else ",")
    rows = [cells for _, cells in csv.cells_of(source, text, dialect) if len(cells) == 1 or "".join(cells).strip()]
    source.raise_faults()
    if any(len(row) > 1 for row in rows) or (rows and re.search(r"[;\t|]", rows[0][0])):
        message = "no column of its table is known to hold the answers. Name it in `answer`."
        raise OutputError(message, _lines(text)[0][:200])
    return [row[0] for row in rows]


def _numbers(values: Sequence[Any], name: str, beside: Sequence[Any]) -> list[float | None]:
    """None stands for a number that is not finite, which pandas writes as an empty cell."""
    column, numbers = NumberColumn(values, beside), list[float | None]()
    for value in values:
        try:
            number = None if value == "" else column.read(value)
            if not isinstance(number, int | float | None):
                raise ValueError(f"{value!r:.200} is no number.")
            numbers.append(float(number) if number is not None and math.isfinite(number) else None)
        except (ValueError, OverflowError) as error:
            raise OutputError(f"{name} must be one plain number, as in 0.85 or 85%.", str(error)) from None
    return numbers


@_reading()
def read_answers(
    files: Mapping[str, bytes], inputs: Sequence[Any], field: str | None, numbers: Sequence[str], echo: str = "input"
) -> tuple[list[Any], list[Numbers]]:
    """An answer for each input, and the phase's numbers for each."""
    if len(files) > 1:
        raise OutputError("it left several files. Name the one with the answers in `output`.", ", ".join(files))
    ((file, content),) = files.items()
    names = [field] if field else _ANSWER_NAMES
    rows = _answer_rows(_source(file, content, names), names, len(inputs))
    if len(rows) != len(inputs):
        advice = "If the first line is a header, name the answers' column in `answer`."
        message = f"it was given {len(inputs):,} inputs, and wrote {len(rows):,} answers."
        raise OutputError(f"{message} {advice}" if len(rows) == len(inputs) + 1 else message, file)
    if not any(isinstance(row, dict) for row in rows) and not (numbers or field):
        return rows, []
    rows = _in_order([row if isinstance(row, dict) else {} for row in rows], inputs, echo)
    answers = [_field(row, names, "the answer. Name it in `answer`") for row in rows]
    cells = {name: [_field(row, [name], name) for row in rows] for name in numbers}
    beside = [cell for column in cells.values() for cell in column]
    columns = [_numbers(cells[name], name, beside) for name in numbers]
    return answers, [dict(zip(numbers, values, strict=True)) for values in zip(*columns, strict=True)]


def _answer_rows(source: TableSource, names: Sequence[str], count: int) -> list[Any]:
    if (name := source.file.lower()).endswith(_BINARY_SUFFIXES):
        return _binary_table(source)
    text = source.text(encoding_of(source))
    if name.endswith((".jsonl", ".ndjson", ".json")) or text.lstrip().startswith("{"):
        values = json_table.values(source, text)
        if len(values) == 1 and not (count == 1 and name.endswith("l")):
            whole = values[0]
            if isinstance(whole, dict):  # {"predictions": [...]}
                whole = next((value for key, value in whole.items() if _key(key) in map(_key, names)), None)
            return whole if isinstance(whole, list) else values
        return values
    lines, is_table = _lines(text), name.endswith((".csv", ".tsv"))
    # A line of prose can hold the word `answer` between commas, so plain text has a header only on its first line.
    if (is_table or (lines and find_header(source, lines[0]))) and (table := _table(source, text)):
        return table
    if not is_table:
        return lines if len(lines) == count else [line for line in lines if line.strip()]
    return _only_column(source, text)


def _field(row: Mapping[str, Any], names: Sequence[str], what: str) -> Any:
    keys = set(map(_key, names))
    found = [name for name in row if _key(name) in keys]
    if len(found) != 1:
        message = f"{'several fields' if found else 'no field'} of its output could be {what}."
        raise OutputError(message, f"Its fields: {', '.join(row)}")
    return row[found[0]]


def _in_order(rows: list[dict[str, Any]], inputs: Sequence[Any], echo: str) -> list[dict[str, Any]]:
    """A script that sorts its inputs, as by length, is followed if it writes each under its own name."""
    given = [as_text(value) for value in inputs]
    name = next((name for name in rows[0] if _key(name) == _key(echo)), echo)
    if sorted(echoed := [as_text(row.get(name)) for row in rows]) != sorted(given):
        known = set(given)
        in_place = [text == wanted for text, wanted in zip(echoed, given, strict=True) if text in known]
        if sum(in_place) < len(in_place) / 2:
            raise OutputError("its rows are in another order, and some do not repeat an input exactly. Keep the order.")
        return rows
    by_input = defaultdict(list)
    for text, row in zip(echoed, rows, strict=True):
        by_input[text].append(row)
    return [by_input[text].pop(0) for text in given]


@_reading()
def read_numbers(files: Mapping[str, bytes], names: Sequence[str]) -> tuple[Numbers, list[Numbers]]:
    """The numbers, and the curve that led to them. What was printed comes last, and counts where no file does."""
    records = {file: _records(_source(file, content, names), names) for file, content in files.items()}
    cells = {file: [cell for row in records[file] for name in names for cell in _named(row, name)] for file in files}
    numbers, curve = {}, []
    for name in names:
        values: Numbers = {}
        for file, rows in records.items():
            if file == PRINTED and values:
                break
            if not (points := [(row, value) for row in rows for value in _named(row, name) if value != ""]):
                continue
            steps = [next((row[step] for step in _STEP_NAMES if row.get(step, "") != ""), None) for row, _ in points]
            if len(points) > 1 and (None in steps or steps[-1] in steps[:-1]):
                message = f"its output gives {name} {len(points):,} times, and no `step` or `epoch` says which is last."
                raise OutputError(message, file)
            series = _numbers([value for _, value in points], name, cells[file])
            if len(points) > 1:
                places = _numbers(steps, "a step", cells[file])
                placed = [(place or 0, number) for place, number in zip(places, series, strict=True)]
                placed.sort(key=lambda point: point[0])
                thinned = placed[:: 1 + len(placed) // _MOST_POINTS]
                curve += [{"step": step, name: number} for step, number in thinned]
                series = [placed[-1][1]]
            values[file] = series[0]
        if not values:
            keys = {key: 0 for rows in records.values() for row in rows for key in row}
            raise OutputError(f"its output has no number named {name}.", f"{', '.join(files)}: {', '.join(keys):.500}")
        if len(set(values.values())) > 1:
            raise OutputError(f"its files differ on {name}. Name the right one in `output`.", ", ".join(values))
        numbers[name] = values.popitem()[1]
    return numbers, curve


def _named(row: Mapping[str, Any], name: str) -> list[Any]:
    """By the whole path, as test_loss for {"test": {"loss": 1}}, or else by its last part."""
    whole = [value for path, value in row.items() if _key(path) == _key(name)]
    return whole or [value for path, value in row.items() if path.endswith(f".{_key(name)}")]


def _records(source: TableSource, names: Sequence[str]) -> list[Row]:
    is_binary = source.file.lower().endswith(_BINARY_SUFFIXES)
    rows = _binary_table(source) if is_binary else _text_records(source, names)
    return [dict(_flat(row)) for row in rows if isinstance(row, dict)]


def _text_records(source: TableSource, names: Sequence[str]) -> list[Any]:
    file, text = source.file.lower(), source.text(encoding_of(source))
    if file.endswith((".jsonl", ".ndjson", ".json")):
        values = json_table.values(source, text)
        return [row for value in values for row in (value if isinstance(value, list) else [value])]
    if file.endswith((".csv", ".tsv")):
        return _pairs(text, names) or _table(source, text) or []
    return _printed(text, names)


def _pairs(text: str, names: Sequence[str]) -> list[Any]:
    """Rows of a name and its value, with or without a header."""
    keys = set(map(_key, names))
    pairs = re.findall(r'^"?([^,;\t|"]+)"? *[,;\t|] *"?([^;\t|"]*?)"?[,;\t| ]*$', "\n".join(_lines(text)), re.M)
    named = [(name, value) for name, value in pairs if _key(name) in keys and "\n" not in name + value]
    return [{name: value} for name, value in named] if all(_NUMBER_START.match(value) for _, value in named) else []


def _printed(text: str, names: Sequence[str]) -> list[Any]:
    """JSON, or else the last `name: value` or `name=value` for each name."""
    with suppress(ValueError):
        return [json.loads(text)]
    last: dict[str, str] = {}
    for name in names:
        words = "[_ /.-]".join(map(re.escape, _key(name).split("_")))
        # After another word, as in `train loss`, it is another number.
        found = re.findall(rf"(?<![\w/.-])(?<![a-z] ){words}[\"']? *[:=] *(\S+?(?: %)?)[,;.|}})]*(?:\s|$)", text, re.I)
        last |= {name: found[-1]} if found else {}
    return [last]


def _flat(row: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{above}{_key(name)}.")
        else:
            yield above + _key(name), value
