"""Read a study's files from a folder or a zip. Nothing is extracted, and no path leads out of the study."""

import os
import stat
import tempfile
import zipfile
from abc import ABC, abstractmethod
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePosixPath

from troth.errors import Finding, IntegrityError, UsageError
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


def open_source(path: Path) -> Source:
    if path.is_dir():
        return Folder(path)
    if not path.exists():
        raise UsageError(Finding("no_study", "there is no such folder or file.", str(path)))
    if not path.is_file() or not zipfile.is_zipfile(path):
        raise UsageError(Finding("no_study", "expected a study's folder, or a zip from `troth pack`.", str(path)))
    return Archive(path)


def _unsafe(name: str, message: str) -> IntegrityError:
    return IntegrityError(Finding("unsafe_file", message, name))


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise _unsafe(name, f"its {size:,} bytes are over the limit of {limit:,}.")


class Folder(Source):
    def locate(self, name: str) -> Path:
        target = Path(os.path.realpath(self.path / name))
        if not target.is_relative_to(os.path.realpath(self.path)):
            raise _unsafe(name, "a link leads out of the study. Put the file itself in the study's folder.")
        return target

    def read(self, name: str, limit: int = limits.FILE_BYTES) -> bytes | None:
        target = self.locate(name)
        if not os.path.exists(target):  # noqa: PTH110 - Path.exists raises on a name that is too long
            return None
        if not stat.S_ISREG((details := target.stat()).st_mode):
            raise _unsafe(name, "this is not a plain file.")
        _check_size(name, details.st_size, limit)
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


class Archive(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._zip = zipfile.ZipFile(path)
        except Exception as error:  # zipfile raises many kinds on a damaged directory
            raise _unsafe(path.name, f"the zip is damaged ({error}).") from None
        members = self._zip.infolist()
        if len(members) > limits.ZIP_MEMBERS:
            raise _unsafe(path.name, f"it holds more than the limit of {limits.ZIP_MEMBERS:,} files.")
        if expands_too_far(self._zip, path):
            raise _unsafe(path.name, f"it would expand past the limit of {limits.ZIP_EXPANSION} times its size.")
        copies = Counter(member.filename for member in members)
        for member in members:
            name = member.filename
            if name.startswith("/") or "\\" in name or ".." in name.split("/") or name[1:2] == ":":
                raise _unsafe(name, "this path leads out of the study.")
            if stat.S_ISLNK(member.external_attr >> 16) or copies[name] > 1:
                raise _unsafe(name, "the zip holds this as a link, or twice.")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _unsafe(name, "only stored and deflated files are read. Use `troth pack`.")
        # Zipping a folder by hand puts everything under that folder's name.
        roots = [name.removesuffix("ledger/log.jsonl") for name in copies if f"/{name}".endswith("/ledger/log.jsonl")]
        root = min(roots, key=len, default="")
        self._members = {
            member.filename.removeprefix(root): member
            for member in members
            if member.filename.startswith(root) and not member.is_dir()
        }

    def read(self, name: str, limit: int = limits.FILE_BYTES) -> bytes | None:
        if (member := self._members.get(name)) is None:
            return None
        _check_size(name, member.file_size, limit)
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)
        except Exception as error:  # zipfile and zlib raise many kinds on a damaged member
            raise _unsafe(name, f"it is damaged in the zip ({error}).") from None

    def names(self, folder: str) -> list[str]:
        return sorted(name for name in self._members if name.rpartition("/")[0] == folder)


def expands_too_far(archive: zipfile.ZipFile, path: Path) -> bool:
    expanded = sum(member.file_size for member in archive.infolist())
    return expanded > max(limits.TEXT_BYTES, limits.ZIP_EXPANSION * path.stat().st_size)


def write_archive(source: Source, names: list[str], target: Path) -> None:
    """Zip the named files. The same files give the same bytes."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder) / target.name
        for method in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
            with zipfile.ZipFile(partial, "w") as archive:
                for name in sorted(set(names)):
                    if (content := source.read(name)) is not None:
                        member = zipfile.ZipInfo(name)
                        member.external_attr = (stat.S_IFREG | 0o644) << 16
                        archive.writestr(member, content, method)
            if not expands_too_far(archive, partial):
                break
        partial.replace(target)
