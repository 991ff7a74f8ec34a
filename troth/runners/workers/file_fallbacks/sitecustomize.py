"""Keep `os.rename`, `os.replace` and `os.truncate` working on a worker's own files under Landlock's ABI 1 and 2.

These grant nothing: each is made of calls that the kernel allows. Any Python that a worker starts runs this file, so
it needs only the standard library, and no new syntax.
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

_DESCRIPTORS = 1024


def install() -> None:
    scratch = Path(os.environ.get("HOME", os.curdir)).resolve()
    for name in ("rename", "replace"):
        setattr(os, name, _or_by_copying(getattr(os, name), scratch))
    os.truncate = _by_descriptor(os.truncate)


def _by_descriptor(truncate: Callable[..., None]) -> Callable[..., None]:
    @wraps(truncate)
    def truncate_once_open(path: Any, length: int) -> None:
        if isinstance(path, int):
            truncate(path, length)
            return
        descriptor = os.open(path, os.O_WRONLY)
        try:
            truncate(descriptor, length)
        finally:
            os.close(descriptor)

    return truncate_once_open


def _or_by_copying(rename: Callable[..., None], scratch: Path) -> Callable[..., None]:
    @wraps(rename)
    def rename_or_copy(src: Any, dst: Any, **folders: int | None) -> None:
        try:
            rename(src, dst, **folders)
        except OSError as error:
            source, target = (Path(os.fsdecode(path)).absolute() for path in (src, dst))
            is_own = all(path.parent.resolve().is_relative_to(scratch) for path in (source, target))
            is_into_itself = not source.is_symlink() and target.parent.resolve().is_relative_to(source.resolve())
            if error.errno != errno.EXDEV or any(folders.values()) or not is_own or is_into_itself or _is_open(source):
                raise
            copy = target.with_name(f".{os.urandom(8).hex()}")  # beside the target, which then changes all at once
            try:
                _copy(source, copy)
                rename(copy, target)
            finally:
                _remove(copy)
            _remove(source)

    return rename_or_copy


def _is_open(path: Path) -> bool:
    """What is written later to a file that is still open would be lost with the original."""
    files = {(status.st_dev, status.st_ino) for status in map(os.lstat, [path, *path.rglob("*")])}
    for descriptor in range(_DESCRIPTORS):
        with suppress(OSError):
            status = os.fstat(descriptor)
            if (status.st_dev, status.st_ino) in files:
                return True
    return False


def _copy(source: Path, target: Path) -> None:
    if source.is_symlink():
        target.symlink_to(source.readlink())
    elif source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            _copy(child, target / child.name)
    else:
        target.touch(source.stat().st_mode)  # a worker's chmod does nothing
        shutil.copyfile(source, target)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


if __name__ == "sitecustomize":
    install()
