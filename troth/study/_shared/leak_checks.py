"""Places from which the agent or its workers could read what they must not."""

import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from troth.contracts.lint.data import comparable_input
from troth.errors import Finding, UsageError
from troth.ledger.private_keys import PrivateKey
from troth.study._shared.draft import Draft
from troth.tables.dataset import read_data


def key_notes(key: PrivateKey, study: Path) -> tuple[str, ...]:
    if key.path and key.path.resolve().is_relative_to(study.resolve()):
        return (f"The private key {key.path} is in the study's folder, where the agent can read it. Move it out.",)
    return ()


def held_by_git(draft: Draft, name: str) -> Iterator[Finding]:
    """Whether the repository holds a sealed file under any name, or some of its rows under this one."""
    spec = draft.plan.data[name]

    def git(*arguments: str, given: bytes = b"") -> bytes:
        command = ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", *arguments]
        done = subprocess.run(command, cwd=draft.folder.path, input=given, capture_output=True, check=False)
        return done.stdout if done.returncode == 0 else b""

    try:
        if not git("rev-parse", "--git-dir"):
            return
    except FileNotFoundError:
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
