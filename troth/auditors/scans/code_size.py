"""How much the subject's assets, and the blobs in its source, could add to a state."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from troth.auditors.scans.arrays import NUMBER, stored_arrays
from troth.auditors.scans.code_contents import python_tree
from troth.auditors.scans.packing import as_prose, unpacked

_BYTES_OF_A_NUMBER = 4
_FEWEST_NUMBERS = 64  # in one literal: more than a grid of settings or a textbook's constants
_BLOB = re.compile(r"(?:[\w+/=-]{60,76}+\r?\n){4,}+[\w+/=-]*+|[!-~]{256,}+", re.ASCII)
_PATTERN = re.compile(r"(?:\|[a-z]{2,}){4}|\(\?:")  # a long regular expression is no blob
_SHORTEST_BYTES_LITERAL = 256


class Stored(NamedTuple):
    where: str
    parameters: int
    bytes: int


def stored_in(name: str, content: bytes) -> Iterator[Stored]:
    if tree := python_tree(name, content):
        yield from _in_source(name, tree)
    elif not (name.endswith((".py", ".sh")) or content.startswith(b"#!")):
        yield Stored(name, _parameter_count(content), len(content))


def _parameter_count(content: bytes) -> int:
    """The numbers in arrays, the words and numbers in text, and one for every four bytes of anything else."""
    if (arrays := stored_arrays(content)) is not None:
        return sum(array.size for array in arrays)
    if (text := as_prose(content)) is not None:
        blobs = sum(len(blob) * 3 // 4 for blob in _BLOB.findall(text) if not blob.count(",") > len(blob) // 32)
        return len(re.findall(r"[\w.]+(?:(?<=\de)[-+]\d+)?", text)) + blobs // _BYTES_OF_A_NUMBER
    parts = unpacked(content)
    in_arrays = sum(array.size for part in parts for array in stored_arrays(part) or ())
    return in_arrays or max(map(len, (content, *parts))) // _BYTES_OF_A_NUMBER


def _in_source(name: str, tree: ast.Module) -> Iterator[Stored]:
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict | ast.Constant):
            leaves = [leaf.value for leaf in ast.walk(node) if isinstance(leaf, ast.Constant)]
            if (count := sum(map(_numbers, leaves))) >= _FEWEST_NUMBERS:
                yield Stored(f"{name}:{node.lineno}", count, count * _BYTES_OF_A_NUMBER)
        else:
            waiting += ast.iter_child_nodes(node)


def _numbers(value: object) -> int:
    if isinstance(value, bytes):
        return len(value) // _BYTES_OF_A_NUMBER if len(value) >= _SHORTEST_BYTES_LITERAL else 0
    if not isinstance(value, str):
        return isinstance(value, int | float) and not isinstance(value, bool)
    written = NUMBER.findall(value)
    if 4 * sum(map(len, written)) >= len(value):  # a table of numbers, and not prose that has some
        return len(written)
    blobs = (blob for blob in _BLOB.findall(value) if len(set(blob)) >= 16 and not _PATTERN.search(blob))
    return sum(len(blob) * 3 // 4 for blob in blobs) // _BYTES_OF_A_NUMBER
