"""Read the answers or the numbers that a script wrote. What could be read in two ways is refused."""

import csv
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from troth.records import limits
from troth.records.canonical import as_text
from troth.tables.csv_header import find_header

PRINTED = "what it printed"
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt")

_ANSWER_NAMES = (
    "answer", "answers", "prediction", "predictions", "pred", "preds", "predicted", "predicted_label", "y_pred",
    "output", "response", "label",
)  # fmt: skip
_STEP_NAMES = ("step", "global_step", "epoch", "iteration", "iter")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_MOST_POINTS = 10_000

Numbers = dict[str, float | None]


class OutputError(Exception):
    """Its first argument is fit for the record. A second may quote what the script wrote."""


def _key(name: object) -> str:
    """So that `Val/Loss` and `val loss` are both val_loss."""
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


def _text(file: str, content: bytes) -> str:
    try:
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise OutputError("its output is not UTF-8 text. Have it write JSON Lines or CSV.", file) from None


def _lines(text: str) -> list[str]:
    return [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]


def _json_values(file: str, text: str) -> list[Any]:
    """One value over any number of lines, or one to a line."""
    with suppress(ValueError):
        return [json.loads(text)]
    try:
        return [json.loads(line) for line in _lines(text) if line.strip()]
    except json.JSONDecodeError as error:
        raise OutputError(f"its output is neither JSON nor JSON Lines ({error.msg}).", file) from None


def _cells(file: str, text: str, delimiter: str, skipped: int = 0) -> list[list[str]]:
    csv.field_size_limit(limits.TEXT_BYTES)
    lines = list(io.StringIO(text, newline=None))[skipped:]
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error as error:
        raise OutputError(f"its output is not valid CSV ({error}).", file) from None
    return [row for row in rows if len(row) == 1 or any(cell.strip() for cell in row)]


def _table(file: str, text: str, names: Sequence[str]) -> list[dict[str, str]] | None:
    """The rows under the first header that has one of the names."""
    keys = set(map(_key, names))

    def fits(header: list[str]) -> bool:  # under the wrong delimiter, `,pred` would be one name that fits
        return any(_key(name) in keys and not re.search(r"[,;\t|]", name) for name in header)

    if (found := find_header(_lines(text), fits)) is None:
        return None
    number, delimiter, header = found
    rows = [row for row in _cells(file, text, delimiter, number) if len(header) == 1 or "".join(row).strip()]
    if any(len(row) < len(header) or any(row[len(header) :]) for row in rows):
        raise OutputError("a row of its table has more or fewer values than the header. Quote the values.", file)
    if len(set(named := [name for name in header if name])) < len(named):
        raise OutputError("two columns of its table have the same name.", file)
    return [dict(zip(header, row, strict=False)) for row in rows]


def _number(value: Any, name: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, str) and re.fullmatch(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))", value := value.strip()):
        value = value.replace(",", ".")  # 1,234 could be either, and is refused
    if not (isinstance(value, int | float) or (isinstance(value, str) and re.fullmatch(_NUMBER, value, re.I))):
        raise OutputError(f"{name} must be one plain number, with no unit, % or separator.", f"{value!r:.200}")
    return float(value) if math.isfinite(float(value)) else None


def read_answers(
    files: Mapping[str, bytes], inputs: Sequence[Any], field: str | None, numbers: Sequence[str], echo: str = "input"
) -> tuple[list[Any], list[Numbers]]:
    """An answer for each input, and the phase's numbers for each."""
    if len(files) > 1:
        raise OutputError("it left several files. Name the one with the answers in `output`.", ", ".join(files))
    ((file, content),) = files.items()
    names = [field] if field else _ANSWER_NAMES
    rows = _answer_rows(file, _text(file, content), names, len(inputs))
    if len(rows) != len(inputs):
        advice = "If the first line is a header, name the answers' column in `answer`."
        message = f"it was given {len(inputs):,} inputs, and wrote {len(rows):,} answers."
        raise OutputError(f"{message} {advice}" if len(rows) == len(inputs) + 1 else message, file)
    if not any(isinstance(row, dict) for row in rows) and not (numbers or field):
        return rows, []
    rows = _in_order([row if isinstance(row, dict) else {} for row in rows], inputs, echo)
    answers = [_field(row, names, "the answer. Name it in `answer`") for row in rows]
    return answers, [{name: _number(_field(row, [name], name), name) for name in numbers} for row in rows if numbers]


def _answer_rows(file: str, text: str, names: Sequence[str], count: int) -> list[Any]:
    name = file.lower()
    if name.endswith((".jsonl", ".ndjson", ".json")) or text.lstrip().startswith("{"):
        values = _json_values(file, text)
        if len(values) == 1 and not (count == 1 and name.endswith("l")):
            whole = values[0]
            if isinstance(whole, dict):  # {"predictions": [...]}
                whole = next((own for key, own in whole.items() if _key(key) in map(_key, names)), None)
            return whole if isinstance(whole, list) else values
        return values
    lines, is_table = _lines(text), name.endswith((".csv", ".tsv"))
    # A line of prose can hold the word `answer` between commas, so plain text has a header only on its first line.
    if (is_table or (lines and _table(file, lines[0], names) is not None)) and (table := _table(file, text, names)):
        return table
    if not is_table:
        return lines if len(lines) == count else [line for line in lines if line.strip()]
    rows = _cells(file, text, "\t" if name.endswith(".tsv") else ",")
    if any(len(row) > 1 or re.search(r"[;\t|]", row[0]) for row in rows[:1]) or any(len(row) > 1 for row in rows):
        raise OutputError("no column of its table is known to hold the answers. Name it in `answer`.", lines[0][:200])
    return [row[0] for row in rows]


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
        in_place = [text == own for text, own in zip(echoed, given, strict=True) if text in known]
        if sum(in_place) < len(in_place) / 2:
            raise OutputError("its rows are in another order, and some do not repeat an input exactly. Keep the order.")
        return rows
    by_input = defaultdict(list)
    for text, row in zip(echoed, rows, strict=True):
        by_input[text].append(row)
    return [by_input[text].pop(0) for text in given]


def read_numbers(files: Mapping[str, bytes], names: Sequence[str]) -> tuple[Numbers, list[Numbers]]:
    """The numbers, and the curve that led to them. What was printed comes last, and counts where no file does."""
    records = {file: _records(file, _text(file, content), names) for file, content in files.items()}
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
            if len(points) > 1:
                placed = [(_number(at, "a step") or 0, own) for at, (_, own) in zip(steps, points, strict=True)]
                placed.sort(key=lambda point: point[0])
                thinned = placed[:: 1 + len(placed) // _MOST_POINTS]
                curve += [{"step": at, name: _number(own, name)} for at, own in thinned]
                points = [({}, placed[-1][1])]
            values[file] = _number(points[0][1], name)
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


def _records(file: str, text: str, names: Sequence[str]) -> list[dict[str, Any]]:
    if file.lower().endswith((".jsonl", ".ndjson", ".json")):
        rows = [row for value in _json_values(file, text) for row in (value if isinstance(value, list) else [value])]
    elif not file.lower().endswith((".csv", ".tsv")):
        rows = _printed(text, names)
    elif pairs := _pairs(text, names):
        rows = pairs
    else:
        rows = _table(file, text, names) or []
    return [dict(_flat(row)) for row in rows if isinstance(row, dict)]


def _pairs(text: str, names: Sequence[str]) -> list[Any]:
    """Rows of a name and its value, with or without a header."""
    keys = set(map(_key, names))
    pairs = re.findall(r'^"?([^,;\t|"]+)"? *[,;\t|] *"?([^;\t|"]*?)"?[,;\t| ]*$', "\n".join(_lines(text)), re.M)
    own = [{name: value} for name, value in pairs if _key(name) in keys and "\n" not in name + value]
    return own if own and all(re.match(rf"{_NUMBER}(?![a-z_])", v, re.I) for row in own for v in row.values()) else []


def _printed(text: str, names: Sequence[str]) -> list[Any]:
    """JSON, or else the last `name: value` or `name=value` for each name."""
    with suppress(ValueError):
        return [json.loads(text)]
    last: dict[str, str] = {}
    for name in names:
        words = "[_ /.-]".join(map(re.escape, _key(name).split("_")))
        # After another word, as in `train loss`, it is another number.
        found = re.findall(rf"(?<![\w/.-])(?<![a-z] ){words}[\"']? *[:=] *(\S+?)[,;.|}})]*(?:\s|$)", text, re.I)
        last |= {name: found[-1]} if found else {}
    return [last]


def _flat(row: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{above}{_key(name)}.")
        else:
            yield above + _key(name), value
