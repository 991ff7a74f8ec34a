"""The values that are written in a source file, in order, each as words. Names and keywords are not values."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from troth.auditors.scans.phrases import words

_SEPARATOR = re.compile(r"""->|=>|["'\n\t,:;|=]""")
_FEWEST_SEPARATORS_IN_A_TABLE = 6


class Literal(NamedTuple):
    words: tuple[str, ...]
    line: int


def literals(name: str, text: str) -> list[Literal]:
    try:
        found = list(_in_python(text) if name.endswith(".py") else _in_table(text, 1))
    except tokenize.TokenError, SyntaxError, ValueError:
        found = list(_in_table(text, 1))
    return [literal for literal in found if literal.words]


def _in_python(text: str) -> Iterator[Literal]:
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        line = token.start[0]
        if token.type == tokenize.NUMBER or token.string in ("True", "False"):
            yield Literal(words(token.string.replace("_", "")), line)
        elif token.type == tokenize.COMMENT:
            yield from _in_table(token.string, line)
        # An f-string is one token before Python 3.12 and several after, so it is left out in both.
        elif token.type == tokenize.STRING and not re.match(r"[rR]?[fF]", token.string):
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(token.string)
            value = value.decode(errors="replace") if isinstance(value, bytes) else value
            is_table = len(_SEPARATOR.findall(value)) >= _FEWEST_SEPARATORS_IN_A_TABLE
            yield from _in_table(value, line) if is_table else [Literal(words(value), line)]


def _in_table(text: str, first_line: int) -> Iterator[Literal]:
    for number, line in enumerate(text.split("\n"), first_line):
        yield from (Literal(words(cell), number) for cell in _SEPARATOR.split(line))
