"""JSON Lines, in UTF-8: one object to a line."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from troth.records import limits
from troth.tables.source import NumberedRows, Row, Settings, TableSource


def read(source: TableSource, settings: Settings) -> NumberedRows:
    # Not splitlines(): it also breaks at U+2028, which JSON allows inside a string.
    lines = enumerate(io.StringIO(source.text(), newline=None), 1)
    return objects(source, values(source, lines, decoder(source.allows_nan).decode))


def decoder(allows_nan: bool) -> json.JSONDecoder:
    if allows_nan:
        return json.JSONDecoder(object_pairs_hook=distinct_keys)
    return json.JSONDecoder(parse_constant=_finite_float, parse_float=_finite_float, object_pairs_hook=distinct_keys)


def values(
    source: TableSource, lines: Iterable[tuple[int, str]], decode: Callable[[str], Any]
) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            value = decode(line)
            check_value(value, line)
        except RecursionError:
            source.fault(number, f"nested past the limit of {limits.ROW_DEPTH} levels.")
        except (ValueError, ArithmeticError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else error
            source.fault(number, f"not a valid row ({reason}). Write one JSON object to a line.")
        else:
            yield number, value


def objects(source: TableSource, numbered: Iterable[tuple[int, Any]]) -> NumberedRows:
    for line, value in numbered:
        if isinstance(value, dict):
            yield line, value
        else:
            source.fault(line, 'expected a JSON object for each row, as in {"name": "value"}.')


def check_value(value: Any, written: str) -> None:
    """Raise RecursionError if it is nested too deeply, and ValueError if it holds half a surrogate pair."""
    if written.count("[") + written.count("{") > limits.ROW_DEPTH and depth(value) > limits.ROW_DEPTH:
        raise RecursionError
    if "\\" in written and "\\ud" in written.lower():
        json.dumps(value, ensure_ascii=False, default=str).encode()


def depth(value: Any) -> int:
    level, levels = [value], 0
    while nested := [item for item in level if isinstance(item, (dict, list))]:
        level = [part for item in nested for part in (item.values() if isinstance(item, dict) else item)]
        levels += 1
    return levels


def distinct_keys(pairs: list[tuple[str, Any]]) -> Row:
    if len(row := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'the key "{max(keys, key=keys.count)}" is given twice')
    return row


def _finite_float(text: str) -> float:
    if not abs(number := float(text)) < float("inf"):
        raise ValueError(f"{text} is not a finite number")
    return number
