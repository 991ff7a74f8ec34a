"""A JSON array of objects, or objects that follow one another over any number of lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from troth.records import limits
from troth.tables import jsonl
from troth.tables.source import NumberedRows, Settings, TableSource

_NEXT_TOKEN = re.compile(r"[^ \t\r\n]|\Z")


def read(source: TableSource, settings: Settings) -> NumberedRows:
    return rows_of(source, jsonl.decoder(source.allows_nan))


def rows_of(source: TableSource, decoder: json.JSONDecoder) -> NumberedRows:
    """If the whole array is on one line, a row's number stands in for its line."""
    rows = list(_Scanner(source, source.text(), decoder).values(opens_arrays=True))
    if len(rows) > 1 and rows[0][0] == rows[-1][0]:
        rows = [(number, value) for number, (_, value) in enumerate(rows, 1)]
    return jsonl.objects(source, rows)


def values(source: TableSource, text: str) -> list[Any]:
    """Each value of any kind: one, one to a line, or several over many lines."""
    return [value for _, value in _Scanner(source, text, jsonl.decoder(source.allows_nan)).values(opens_arrays=False)]


class _Scanner:
    """Walks the outermost level itself, since the json module tells neither a value's line nor a repeated key's."""

    def __init__(self, source: TableSource, text: str, decoder: json.JSONDecoder) -> None:
        self.source, self.decoder = source, decoder
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.position, self.line = 0, 1

    def values(self, opens_arrays: bool) -> Iterator[tuple[int, Any]]:
        while self._peek():
            if opens_arrays and self._take("["):
                yield from self._items()
            else:
                yield self._value()
            last_line = self.line
            if self._peek() and self.line == last_line:
                raise self.source.refusal("not valid JSON. More follows a value on the same line.", self.line)

    def _items(self) -> Iterator[tuple[int, Any]]:
        while not self._take("]"):
            yield self._value()
            if not self._take(",") and self._peek() != "]":
                raise self.source.refusal("not valid JSON. Expected a comma, or the ] that ends the array.", self.line)

    def _value(self) -> tuple[int, Any]:
        self._peek()
        line = self.line
        try:
            value, end = self.decoder.raw_decode(self.text, self.position)
            jsonl.check_value(value, self.text[self.position : end])
        except json.JSONDecodeError as error:
            raise self.source.refusal(f"not valid JSON ({error.msg}).", error.lineno) from None
        except (ValueError, ArithmeticError) as error:
            raise self.source.refusal(f"not a valid row ({error}).", line) from None
        except RecursionError:
            raise self.source.refusal(f"nested past the limit of {limits.ROW_DEPTH} levels.", line) from None
        self._move_to(end)
        return line, value

    def _peek(self) -> str:
        """Move past white space, and give the next character. It is empty at the end."""
        token = _NEXT_TOKEN.search(self.text, self.position)
        assert token
        self._move_to(token.start())
        return token[0]

    def _take(self, character: str) -> bool:
        if is_next := self._peek() == character:
            self.position += 1
        return is_next

    def _move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position
