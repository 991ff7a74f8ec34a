"""A study's files, in a folder or a zip. No path leads out of the study."""

import os
import stat
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path, PurePosixPath

from troth.errors import Finding, IntegrityError
from troth.records import limits


class Source(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def read(self, name: str, limit: int = limits.FILE_BYTES) -> bytes | None:
        """A file's bytes, or None where there is no such file."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The paths of the files directly in a folder."""


def unsafe_file(name: str, message: str) -> IntegrityError:
    return IntegrityError(Finding("unsafe_file", message, name))


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise unsafe_file(name, f"its {size:,} bytes are over the limit of {limit:,}.")


class Folder(Source):
    def locate(self, name: str) -> Path:
        target = Path(os.path.realpath(self.path / name))
        if not target.is_relative_to(os.path.realpath(self.path)):
            raise unsafe_file(name, "a link leads out of the study. Put the file itself in the study's folder.")
        return target

    def read(self, name: str, limit: int = limits.FILE_BYTES) -> bytes | None:
        target = self.locate(name)
        if not os.path.exists(target):  # noqa: PTH110 - Path.exists raises on a name that is too long
            return None
        if not stat.S_ISREG((details := target.stat()).st_mode):
            raise unsafe_file(name, "this is not a plain file.")
        check_size(name, details.st_size, limit)
        return target.read_bytes()

    def names(self, folder: str) -> list[str]:
        target = self.locate(folder)
        return sorted(f"{folder}/{item.name}" for item in target.iterdir()) if target.is_dir() else []

    def write(self, name: str, content: bytes) -> None:
        """Replace a file at one stroke, and have it on disk before returning."""
        target = self.locate(str(PurePosixPath(name).parent)) / PurePosixPath(name).name
        if not target.parent.is_dir():
            target.parent.mkdir(parents=True)
            sync_folder(target.parent.parent)
        partial = target.with_name(f".{target.name}.partial")
        partial.unlink(missing_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        sync_folder(target.parent)

    def remove(self, name: str) -> None:
        (self.locate(str(PurePosixPath(name).parent)) / PurePosixPath(name).name).unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    with suppress(PermissionError):  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
