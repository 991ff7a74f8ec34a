"""Collect the files that a subject or a scorer needs."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from troth.errors import Finding, UsageError
from troth.ledger.sources import Folder
from troth.phases.command.arguments import filled
from troth.phases.command.spec import CodeSettings
from troth.records import limits
from troth.records.canonical import stored_name
from troth.records.plan import Plan
from troth.runners.workers.source_imports import IMPORTS_BY_NAME, imported_modules
from troth.runners.workers.subject import SUBJECT_FILE
lazy from troth.ledger.writer import Ledger
lazy from troth.records.entries import Snapshot

_SCRIPT = re.compile(r"[\w./-]+\.(?:py|sh)\b")
_MODULE = re.compile(r"\s-m\s+([\w.]+)")
_TROTHS_OWN = ("ledger", "report")


def subject_code(folder: Folder, plan: Plan) -> dict[str, bytes]:
    """subject.py and the files that commands name, the modules beside them that they import, and the assets."""
    called = {phase.calls for phase in plan.phases.values()} - {None}
    if called == {"model"}:
        return {}
    roots = [SUBJECT_FILE] * ("subject" in called)
    code = _with_imports(folder, [*roots, *_named_by_commands(folder, plan)], plan, hidden=_scorer_files(plan))
    return dict(sorted((code | {name: _read(folder, name) for name in plan.assets}).items()))


def frozen_code(folder: Folder, plan: Plan) -> dict[str, bytes]:
    """The PI's scorers and generators, with the modules beside them that they import."""
    code = _with_imports(folder, _scorer_files(plan), plan, hidden=[SUBJECT_FILE])
    for name in plan.data:
        code |= generator_code(folder, plan, name)
    return dict(sorted(code.items()))


def generator_code(folder: Folder, plan: Plan, data: str) -> dict[str, bytes]:
    """Nothing, for a generator that is installed."""
    source = (plan.data[data].generate or "").partition(":")[0]
    if source == SUBJECT_FILE:
        raise UsageError(Finding("code", "a generator is the PI's, and is frozen. Give it a file of its own.", source))
    return _with_imports(folder, [source] * source.endswith(".py"), plan, hidden=[SUBJECT_FILE])


def snapshot_name(code: dict[str, bytes], ledger: Ledger | None = None) -> str:
    """The name of the code's snapshot, which is also stored if a ledger is given."""
    name = ledger.store if ledger else stored_name
    snapshot = Snapshot(files={path: name(content, "txt") for path, content in code.items()})
    return name(snapshot.model_dump_json().encode(), "json")


def _scorer_files(plan: Plan) -> list[str]:
    return [score.function.partition(":")[0] for score in plan.scores.values() if score.function]


def _named_by_commands(folder: Folder, plan: Plan) -> Iterator[str]:
    """Scripts, which must be there, and any other file of the study that an argument names, such as a configuration."""
    pinned = tuple(f"{os.path.normpath(path)}/" for path in plan.folders.values())
    for phase in (phase for phase in plan.phases.values() if phase.calls == "command"):
        settings = phase.read(CodeSettings)
        for cell in plan.cells(phase, plan.seeds):
            arguments = filled(settings.command, {**plan.condition(cell.condition).params, **cell._asdict()})
            yield from _run_by(folder, " ".join(arguments), ".")
            for name in (os.path.normpath(argument.rpartition("=")[2]) for argument in arguments):
                if _SCRIPT.fullmatch(name) and name.startswith(".."):
                    raise UsageError(Finding("code", "a script must be in the study's folder. Move it there.", name))
                is_output = any(fnmatchcase(name, pattern) for pattern in settings.output)
                is_script = _SCRIPT.fullmatch(name) and not name.startswith("/")
                if is_script or (_is_own_file(folder, name) and not (is_output or name.startswith(pinned))):
                    yield name


def _run_by(folder: Folder, shell_text: str, beside: str) -> Iterator[str]:
    """The study's scripts and modules that a line or a shell script mentions."""
    for script in _SCRIPT.findall(shell_text):  # "$HERE/train.py" is looked for as train.py
        names = (
            os.path.normpath(f"{base}/{spelling}")
            for base in (".", beside)
            for spelling in (script, script.partition("/")[2])
        )
        yield from (name for name in names if _is_own_file(folder, name))
    for module in _MODULE.findall(shell_text):
        yield from _module_files(folder, module.partition(".")[0] or "__main__")


def _is_own_file(folder: Folder, name: str) -> bool:
    is_elsewhere = name.partition("/")[0] in ("", "..", *_TROTHS_OWN) or name.endswith(".age")
    return not is_elsewhere and os.path.isfile(folder.path / name)  # noqa: PTH113 - Path raises on a long name


def _with_imports(folder: Folder, roots: Iterable[str], plan: Plan, hidden: list[str]) -> dict[str, bytes]:
    code: dict[str, bytes] = {}
    waiting = list(roots)
    while waiting:
        if (name := waiting.pop()) in code:
            continue
        code[name] = _read(folder, name)
        if sum(map(len, code.values())) > limits.CODE_BYTES:
            raise UsageError(Finding("code", f"the code is over the limit of {limits.CODE_BYTES:,} bytes.", name))
        beside, found = str(PurePosixPath(name).parent), list[str]()
        if name.endswith(".py") or re.match(rb"#!.*python", code[name]):
            imported = {name.partition("/")[0].removesuffix(".py"), *imported_modules(code[name])}
            for base in dict.fromkeys((".", beside)):
                if imported & IMPORTS_BY_NAME:
                    imported |= {path.name.removesuffix(".py") for path in (folder.path / base).iterdir()}
                for module in sorted(filter(str.isidentifier, imported - {*_TROTHS_OWN})):
                    found += _module_files(folder, f"{base}/{module}".removeprefix("./"))
        elif name.endswith(".sh") or code[name].startswith(b"#!"):
            found += _run_by(folder, code[name].decode(errors="replace"), beside)
        waiting += [path for path in found if path not in code and path not in hidden]
    for name in code:
        if any(str(folder.locate(name)) == os.path.realpath(folder.path / spec.file) for spec in plan.data.values()):
            raise UsageError(
                Finding(
                    "code",
                    "this is a data file, which no worker may read. A command gets it as {rows} or {inputs}.",
                    name,
                )
            )
    return code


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
