"""Inside a worker: run a phase's command in place of the subject's function, and read what it leaves."""

import csv
import io
import json
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from troth.phases.command.arguments import filled, placeholders
from troth.phases.command.output import PRINTED, SUFFIXES, OutputError, read_answers, read_numbers
from troth.phases.command.state_files import files_of_state, parts_of, state_of_files
from troth.records import limits
from troth.records.canonical import as_text
from troth.runners.workers import wire
from troth.runners.workers.worker import Handled, Session

# Relative, so that a checkpoint which records its arguments is the same in a replay.
_OWN = Path("troth-cell")
_OUT, _STATE = _OWN / "out", _OWN / "state"
_KEPT_ERROR_BYTES = 4000
_HINTS = {
    r"MemoryError|allocate memory|bad_alloc|failed to map segment|[Mm]emory (allocation|exhausted)": (
        "The contract's `limits: {memory: ...}` sets how much a cell may use."
    ),
    rf"Is a directory: .?{_OUT}|{_OUT}:? (is|Is) a directory|File {_OUT} cannot": (
        "{out} is a folder. Where the script wants a file, write {out}/NAME."
    ),
    r"SemLock|resource_sharer|shared memory": (
        "This system cannot confine processes that share memory. Use threads, or a DataLoader with num_workers=0."
    ),
    r"Permission denied|not permitted|No such file|name resolution|[Cc]onnection|ModuleNotFound": (
        "A command can read only its code, its `assets`, the contract's `folders` and what is installed. It can write "
        "only to its working folder, and has no network unless the phase allows it."
    ),
}


def run_script(session: Session) -> Handled:
    job, script, state, threads = session.job, session.job.script, session.state, session.threads
    assert script
    try:
        leaves_files = bool(script.output) or "out" in placeholders(script.command)
        prints = not script.output if job.kind == "measure" else not leaves_files
        printed = _run(_prepare(job, script, state), threads, keep=prints)
        files = (_left(job, script) if leaves_files else {}) | ({PRINTED: printed} if prints else {})
        if job.kind == "learn":
            return _learned(files)
        if job.kind == "measure":
            numbers, curve = read_numbers(files, script.numbers)
            return {"numbers": [numbers], "log": curve}, b""
        answers, each = read_answers(
            files, job.items, script.answer, script.numbers, script.names.get("input", "input")
        )
        return {"answers": answers, "numbers": each}, b""
    except OutputError as error:
        name = next((part for part in script.command if part in job.files), script.command[0])
        return {"error": f"{name}: {error.args[0]}", "traceback": "".join(error.args[1:])}, b""


def _write(path: Path, content: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.touch(mode, exist_ok=False)  # chmod does nothing in a worker
    path.write_bytes(content)


def _prepare(job: wire.Job, script: wire.Script, state: bytes) -> list[str]:
    """Lay out the command's files, and give its arguments."""
    for folder in (_OUT, _STATE):
        folder.mkdir(parents=True)
    for path in map(Path, job.files):
        if (content := path.read_bytes()).startswith(b"#!") or path.suffix == ".sh":
            _write(path, content.replace(b"\r\n", b"\n"), 0o755)
    for name, content in files_of_state(state).items():
        _write(_STATE / name, content)
    values: dict[str, Any] = {**job.params, **job.calibrated, **job.cell._asdict(), "out": _OUT, "state": _STATE}
    for name, path_there in job.access.folders.items():
        (_OWN / name).symlink_to(path_there)
        values[name] = f"{_OWN / name}/"  # `find` follows the link only with the slash
    given = "rows" if job.kind == "learn" else "inputs"
    values[given] = _OWN / f"{given}{script.suffix}"
    rows = job.items if job.kind == "learn" else [{"input": item} for item in job.items]
    _write(values[given], _rows_file(rows, script).encode())
    values |= {name: str(values[name]) for name in ("out", "state", given)}
    program, *arguments = filled(script.command, values) or [""]
    if program in ("python", "python3"):
        return [sys.executable, *arguments]
    if program.endswith(".py") and os.path.normpath(program) in job.files:
        return [sys.executable, program, *arguments]
    return [f"./{program}" if program in job.files else program, *arguments]


def _rows_file(rows: list[dict[str, Any]], script: wire.Script) -> str:
    """In the format of the data set's own file, and under its own names."""
    rows = [{script.names.get(key, key): value for key, value in row.items() if key not in script.omit} for row in rows]
    if script.suffix == ".jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    text, fields = io.StringIO(), list({key: 0 for row in rows for key in row})
    writer = csv.DictWriter(text, fields, delimiter="\t" if script.suffix == ".tsv" else ",", lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: as_text(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _run(arguments: list[str], threads: int, keep: bool) -> bytes:
    """Gives its standard output, if that is to be kept. The fork server kills whatever it leaves running."""
    environment = os.environ | {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", os.defpath])
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
    try:
        process = subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except (OSError, ValueError) as error:
        advice = "Name a system program, one in Python's environment, or a script of the study that begins with #!."
        raise OutputError(f"it could not be started. {advice}", str(error)) from None
    assert process.stdout and process.stderr
    output, errors = process.stdout.fileno(), process.stderr.fileno()
    pipes, printed, last_errors, ended = [output, errors], bytearray(), b"", False
    while pipes and not ended:  # not to the pipes' end, since a process in the background may hold them
        ended = process.poll() is not None
        for pipe in select.select(pipes, [], [], 0 if ended else 0.1)[0]:
            if not (chunk := os.read(pipe, 1 << 20)):
                pipes.remove(pipe)
            sys.stdout.buffer.write(chunk)
            printed += chunk * (keep and pipe == output)
            last_errors = (last_errors + chunk * (pipe == errors))[-_KEPT_ERROR_BYTES:]
    if status := process.wait():
        how = f"exited with status {status}" if status > 0 else f"was killed ({signal.strsignal(-status)})"
        text = last_errors.decode(errors="replace")
        hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, text)), "")
        raise OutputError(f"it {how}. {hint}".rstrip())
    return bytes(printed)


def _left(job: wire.Job, script: wire.Script) -> dict[str, bytes]:
    root = _OUT if "out" in placeholders(script.command) else Path()
    paths = {
        path.relative_to(root).as_posix(): path
        for parent, _, names in os.walk(root)
        for path in (Path(parent, name) for name in sorted(names))
        if path.is_file() and path.as_posix() not in job.files and (root == _OUT or _OWN not in path.parents)
    }
    where = "in {out}" if root == _OUT else "in its working folder"
    for pattern in script.output:
        if not any(_matches(name, pattern) for name in paths):
            raise OutputError(f"it left no {pattern} {where}.", f"It left: {', '.join(paths) or 'nothing':.500}")
    if not paths and job.kind != "measure":
        raise OutputError(f"it left no file {where}.")
    if script.output:
        paths = {
            name: path for name, path in paths.items() if any(_matches(name, pattern) for pattern in script.output)
        }
    elif job.kind != "learn":
        texts = {name: path for name, path in paths.items() if name.lower().endswith(SUFFIXES)}
        paths = texts if texts or job.kind == "measure" else paths
    if sum(path.stat().st_size for path in paths.values()) > limits.FILE_BYTES:
        raise OutputError(f"its files are over the limit of {limits.FILE_BYTES:,} bytes. Name fewer in `output`.")
    return {name: path.read_bytes() for name, path in paths.items()}


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")


def _learned(files: Mapping[str, bytes]) -> tuple[dict[str, Any], bytes]:
    try:
        state = state_of_files(files)
    except ValueError as error:
        raise OutputError("what it left cannot be read.", str(error)) from None
    beyond_numpy = [name for name, part in parts_of(state).items() if part["dtype"].startswith(("BF", "F8"))]
    return {"torch_tensors": beyond_numpy}, state
