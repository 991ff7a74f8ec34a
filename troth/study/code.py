"""Collect the files that a subject or a scorer needs."""

import ast
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from troth.contracts import limits
from troth.contracts.entries import Snapshot
from troth.contracts.plan import Plan
from troth.contracts.subject import SUBJECT_FILE
from troth.errors import Finding, UsageError
from troth.ledger.book import Book, stored_name
from troth.ledger.sources import Folder

_IMPORTS_BY_NAME = {"importlib", "runpy", "__import__"}


def subject_code(folder: Folder, plan: Plan) -> dict[str, bytes]:
    """subject.py, the modules beside it that it imports, and the contract's assets."""
    if plan.obligations and plan.contract.model:  # the model is the system
        return {}
    code = _with_imports(folder, [SUBJECT_FILE], plan, hidden=_scorer_files(plan))
    return dict(sorted((code | {name: _read(folder, name) for name in plan.contract.assets}).items()))


def frozen_code(folder: Folder, plan: Plan) -> dict[str, bytes]:
    """The PI's scorers and generators, with the modules beside them that they import."""
    code = _with_imports(folder, _scorer_files(plan), plan, hidden=[SUBJECT_FILE])
    for name in plan.contract.data:
        code |= generator_code(folder, plan, name)
    return dict(sorted(code.items()))


def generator_code(folder: Folder, plan: Plan, data: str) -> dict[str, bytes]:
    """Nothing, for a generator that is installed."""
    source = (plan.contract.data[data].generate or "").partition(":")[0]
    if source == SUBJECT_FILE:
        raise UsageError(Finding("code", "a generator is the PI's, and is frozen. Give it a file of its own.", source))
    return _with_imports(folder, [source] * source.endswith(".py"), plan, hidden=[SUBJECT_FILE])


def snapshot_name(code: dict[str, bytes], book: Book | None = None) -> str:
    """The name of the code's snapshot, which is also stored where a book is given."""
    name = book.store if book else stored_name
    snapshot = Snapshot(files={path: name(content, "txt") for path, content in code.items()})
    return name(snapshot.model_dump_json().encode(), "json")


def _scorer_files(plan: Plan) -> list[str]:
    return [score.function.partition(":")[0] for score in plan.scores.values() if score.function]


def _with_imports(folder: Folder, roots: Iterable[str], plan: Plan, hidden: list[str]) -> dict[str, bytes]:
    code: dict[str, bytes] = {}
    waiting = list(roots)
    while waiting:
        if (name := waiting.pop()) in code:
            continue
        code[name] = _read(folder, name)
        if sum(map(len, code.values())) > limits.CODE_BYTES:
            raise UsageError(Finding("code", f"the code is over the limit of {limits.CODE_BYTES:,} bytes.", name))
        imported = {name.partition("/")[0].removesuffix(".py"), *_imported(code[name])}
        if imported & _IMPORTS_BY_NAME:
            imported |= {path.name.removesuffix(".py") for path in folder.path.iterdir()}
        for module in sorted(filter(str.isidentifier, imported - {"ledger", "report"})):
            waiting += [path for path in _module_files(folder, module) if path not in code and path not in hidden]
    for name in code:
        if any(folder.locate(name) == folder.locate(spec.file) for spec in plan.contract.data.values()):
            raise UsageError(Finding("code", "this is a data file, which no worker may read.", name))
    return code


def _imported(source: bytes) -> Iterator[str]:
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


def _module_files(folder: Folder, module: str) -> Iterator[str]:
    if os.path.lexists(folder.path / f"{module}.py"):
        yield f"{module}.py"
    if not (folder.path / module / "pyvenv.cfg").exists():
        for parent, children, files in os.walk(folder.path / module):
            children[:] = filter(str.isidentifier, children)
            modules = (Path(parent, file) for file in files if file.endswith(".py") and file[:-3].isidentifier())
            yield from (path.relative_to(folder.path).as_posix() for path in modules)


def _read(folder: Folder, name: str) -> bytes:
    # The referee can read what the agent cannot, and the snapshot is published.
    if folder.locate(name) != folder.locate(".") / name:
        raise UsageError(Finding("code", "code cannot be a link. Put the file itself here.", name))
    if (content := folder.read(name, limits.CODE_BYTES)) is None:
        raise UsageError(Finding("code", "the study has no such file. Add it.", name))
    if b"-----BEGIN OPENSSH " + b"PRIVATE KEY-----\nb3BlbnNzaC" in content:
        raise UsageError(Finding("code", "this holds a private key, and code is published. Remove the key.", name))
    return content
