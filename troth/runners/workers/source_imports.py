"""The top-level modules that a source file imports, found without running it."""

import ast
import warnings
from collections.abc import Iterator

IMPORTS_BY_NAME = {"importlib", "runpy", "__import__"}


def imported_modules(source: bytes) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # the worker reports it, with the line
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Name) and node.id == "__import__":
            yield node.id
