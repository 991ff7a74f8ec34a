"""Keep honest code working where confinement refuses a call that it did not need.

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

OLD_LANDLOCK = "TROTH_OLD_LANDLOCK"
"""Set under ABI 1 and 2, which cannot allow a worker to rename or truncate its own files."""
_DESCRIPTORS = 1024


def install() -> None:
    os.path.exists = _without_proc(os.path.exists)
    if OLD_LANDLOCK not in os.environ:
        return
    scratch = Path(os.environ.get("HOME", os.curdir)).resolve()
    for name in ("rename", "replace"):
        setattr(os, name, _or_by_copying(getattr(os, name), scratch))
    os.truncate = _by_descriptor(os.truncate)


def _without_proc(exists: Callable[..., bool]) -> Callable[..., bool]:
    """A worker cannot read /proc/self. If told so, scikit-learn's threadpoolctl asks the dynamic linker instead."""

    @wraps(exists)
    def exists_for_a_worker(path: Any) -> bool:
        return not (isinstance(path, str) and path.startswith("/proc/self")) and exists(path)

    return exists_for_a_worker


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
