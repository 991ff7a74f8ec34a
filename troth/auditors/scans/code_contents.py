"""What the subject's code and assets hold: passages of text and arrays of numbers, each with its place."""

import ast
import io
import json
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from numpy.typing import NDArray

from troth.auditors.scans.arrays import stored_arrays
from troth.auditors.scans.packing import as_prose, legible, unpacked
from troth.errors import UsageError
from troth.registry import READERS
from troth.tables.source import TableSource

_TABLE_READERS = {".parquet": "parquet/1", ".arrow": "arrow/1", ".feather": "arrow/1"}


class Passage(NamedTuple):
    text: str
    lines: Sequence[int] = ()
    """The file's line for each line of the text, as far as is known. The last stands for the rest."""
    is_remark: bool = False
    """Whether it is a comment or a docstring."""

    def where(self, file: str, line_of_text: int) -> str:
        return f"{file}:{self.lines[min(line_of_text, len(self.lines) - 1)]}" if self.lines else file


def python_tree(name: str, content: bytes) -> ast.Module | None:
    """None unless the file is Python."""
    if name.endswith(".py") or content.startswith(b"#!"):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    return None


def constants(tree: ast.AST) -> Iterator[tuple[ast.Constant, bytes]]:
    """Each string or bytes literal, as bytes."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(value := node.value, str | bytes):
            yield node, value.encode(errors="replace") if isinstance(value, str) else value


def packed_parts(name: str, content: bytes) -> list[tuple[bytes, int | None]]:
    """What is packed in a file, with the line of the literal if the file is Python."""
    if tree := python_tree(name, content):
        return [(part, node.lineno) for node, value in constants(tree) for part in unpacked(value)]
    if reader := next((method for suffix, method in _TABLE_READERS.items() if name.endswith(suffix)), None):
        with suppress(UsageError):
            rows = (row for _, row in READERS.load(reader)(TableSource(content, name), {}))
            return [("\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode(errors="replace"), None)]
    return [(part, None) for part in unpacked(content)]


def passages(name: str, content: bytes, packed: Sequence[tuple[bytes, int | None]]) -> Iterator[Passage]:
    if tree := python_tree(name, content):
        yield from _strings(tree)
        yield from _comments(content)
    elif (text := as_prose(content)) is not None:
        yield Passage(text, range(1, text.count("\n") + 2))
    else:
        packed = [(content, None), *packed]
    for part, line in packed:
        yield Passage(legible(part), [line] if line else ())


def arrays(content: bytes, packed: Sequence[tuple[bytes, int | None]]) -> list[NDArray[Any]]:
    return [array for part, _ in [(content, None), *packed] for array in stored_arrays(part) or ()]


def _strings(tree: ast.Module) -> Iterator[Passage]:
    """A list of strings is one passage, since it may be a word list, or a lesson cut into words."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    texts = {node: value.decode(errors="replace") for node, value in constants(tree)}
    for node in ast.walk(tree):
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            members = node.keys if isinstance(node, ast.Dict) else node.elts
            own = [(one, texts.pop(one)) for one in members if isinstance(one, ast.Constant) and one in texts]
            if own:
                lines = [line for member, text in own for line in _lines(member, text)]
                yield Passage("\n".join(text for _, text in own), lines)
    yield from (Passage(text, _lines(node, text), node in docstrings) for node, text in texts.items())


def _lines(node: ast.Constant, text: str) -> list[int]:
    return [min(node.lineno + offset, node.end_lineno or node.lineno) for offset in range(text.count("\n") + 1)]


def _comments(content: bytes) -> Iterator[Passage]:
    with suppress(tokenize.TokenError, SyntaxError):
        tokens = [token for token in tokenize.tokenize(io.BytesIO(content).readline) if token.type == tokenize.COMMENT]
        yield Passage("\n".join(token.string for token in tokens), [token.start[0] for token in tokens], True)
