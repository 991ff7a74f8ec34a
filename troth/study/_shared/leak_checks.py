"""Places from which the agent or its workers could read what they must not."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from troth.contracts.lint.data import comparable_input
from troth.errors import Finding, UsageError, listed
from troth.ledger.private_keys import PrivateKey
from troth.study._shared.draft import Draft
from troth.tables.dataset import read_data


def key_notes(key: PrivateKey, study: Path) -> tuple[str, ...]:
    if key.path and key.path.resolve().is_relative_to(study.resolve()):
        return (f"The private key {key.path} is in the study's folder, where the agent can read it. Move it out.",)
    return ()


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    """Nothing, where git fails or is not installed."""
    command = ["git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", *arguments]
    with suppress(FileNotFoundError):
        done = subprocess.run(command, cwd=folder, input=given, capture_output=True, check=False)
        return done.stdout if done.returncode == 0 else b""
    return b""


def ignored_by_git(folder: Path, files: Iterable[str]) -> list[str]:
    """A lab may keep data out of git on purpose, so this is only a note."""
    ignored = _git(folder, "check-ignore", "-z", "--stdin", given="\0".join(files).encode()).decode().split("\0")[:-1]
    return [f"git ignores {listed(ignored)}, and a clone cannot be audited without. Use `git add -f`."] * bool(ignored)


def folder_held_by_git(study: Path, path: str) -> bool:
    """Whether the repository holds any of a folder's files, under any name. An empty file says nothing."""
    files = (file for file in (study / path).rglob("*") if file.is_file() and file.stat().st_size)
    names = b"".join(bytes(file.resolve()) + b"\n" for file in files if not file.name.startswith("."))
    objects = _git(study, "hash-object", "--no-filters", "--stdin-paths", given=names)
    return b" blob " in _git(study, "cat-file", "--batch-check", given=objects)


def held_by_git(draft: Draft, name: str) -> Iterator[Finding]:
    """Whether the repository holds a sealed file under any name, or some of its rows under this one."""
    spec, git = draft.plan.data[name], partial(_git, draft.folder.path, "--literal-pathspecs")
    if not git("rev-parse", "--git-dir"):
        return
    content = draft.contents[name]
    unix = content.replace(b"\r\n", b"\n")
    objects = b"".join(
        git("hash-object", "--stdin", given=form) for form in (content, unix, unix.replace(b"\n", b"\r\n"))
    )
    is_held = b" blob " in git("cat-file", "--batch-check", given=objects)
    inputs = {comparable_input(row["input"]) for row in draft.data[name].rows}
    for commit in ["", *git("rev-list", "--all", "--reflog", "--", spec.file).decode().split()]:
        with suppress(UsageError):
            earlier = read_data(
                git("cat-file", "blob", f"{commit}:./{spec.file}"), spec.file, dict(spec.columns.items())
            )
            is_held = is_held or any(comparable_input(row["input"]) in inputs for row in earlier.rows)
    if is_held:
        message = (
            f"git history holds {spec.file} or some of its rows, so sealing it would hide nothing. "
            "Use rows that were never added to git, or admit it with `public: true`."
        )
        yield draft.parsed.document.finding(("data", name), message)
