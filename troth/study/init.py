"""`troth init`: a new study that runs as it is."""

import os
from pathlib import Path

from troth.contracts.parse import CONTRACT_FILE
from troth.errors import Finding, UsageError, no_such
from troth.ledger.sources import Folder
from troth.study.outcome import Outcome, PathArgument

_PACKAGE = Path(__file__).parents[1]
_LEFT_OUT = {"recorded", "demo", "ledger", "report", "__pycache__"}


def examples() -> dict[str, Path]:
    """The ready studies: inside the package in a wheel, and beside it in a checkout."""
    specs = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"
    return {path.parent.name: path.parent for path in sorted(specs.glob(f"*/{CONTRACT_FILE}"))}


def init(study: PathArgument = ".", *, example: str = "starter") -> Outcome:
    """Copy a ready study into a folder. No file is overwritten."""
    if (source := examples().get(example)) is None:
        raise UsageError(Finding("usage", no_such("example", example, examples()), "--example"))
    folder = Folder(Path(study))
    if folder.path.exists() and not folder.path.is_dir():
        raise UsageError(Finding("usage", "this is a file. Give a folder.", str(study)))
    paths = (path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file())
    names = [path.as_posix() for path in paths if not _LEFT_OUT & set(path.parts)]
    if taken := [name for name in names if os.path.lexists(folder.path / name)]:
        message = "this exists already, and init overwrites nothing. Choose another folder."
        raise UsageError(Finding("usage", message, str(folder.path / taken[0])))
    for name in names:
        folder.write(name, (source / name).read_bytes())
    keep_line_ends(folder)
    return Outcome(
        f"Wrote the study {example} to {folder.path}: {', '.join(names)}.",
        next_step=f"Edit them, and then run `troth check {folder.path}`. Keep sealed data out of git until the freeze.",
        details={"files": names},
    )


def keep_line_ends(folder: Folder) -> None:
    """Without this, git's autocrlf would change the bytes that were frozen."""
    lines = (folder.read(".gitattributes") or b"").splitlines()
    if b"* -text" not in lines:
        folder.write(".gitattributes", b"\n".join([*lines, b"* -text", b""]))
