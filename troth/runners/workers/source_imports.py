"""What a source file imports and names, found without running it."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator

IMPORTS_BY_NAME = {"importlib", "runpy", "__import__"}


def imported_modules(source: bytes) -> Iterator[str]:
    """By their top-level names."""
    for node in _nodes(source):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Name) and node.id == "__import__":
            yield node.id


def dotted_names(source: bytes) -> Iterator[str]:
    """Each attribute, and each part of an imported name."""
    for node in _nodes(source):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.alias):
            yield from node.name.split(".")
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from node.module.split(".")


def quoted_words(source: bytes) -> Iterator[str]:
    """The strings that could name a module or a file."""
    for node in _nodes(source):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and re.fullmatch(r"[\w./:-]+", node.value):
            yield node.value


def _nodes(source: bytes) -> Iterable[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.walk(ast.parse(source))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return ()  # the worker reports it, with the line
