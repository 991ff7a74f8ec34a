"""A study as one zip. Nothing is extracted."""

import stat
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from troth.ledger.sources import Source, check_size, unsafe_file
from troth.records import limits


class Archive(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._zip = zipfile.ZipFile(path)
        except Exception as error:  # zipfile raises many kinds on a damaged directory
            raise unsafe_file(path.name, f"the zip is damaged ({error}).") from None
        members = self._zip.infolist()
        if len(members) > limits.ZIP_MEMBERS:
            raise unsafe_file(path.name, f"it holds more than the limit of {limits.ZIP_MEMBERS:,} files.")
        if expands_too_far(self._zip, path):
            raise unsafe_file(path.name, f"it would expand past the limit of {limits.ZIP_EXPANSION} times its size.")
        copies = Counter(member.filename for member in members)
        for member in members:
            name = member.filename
            if name.startswith("/") or "\\" in name or ".." in name.split("/") or name[1:2] == ":":
                raise unsafe_file(name, "this path leads out of the study.")
            if stat.S_ISLNK(member.external_attr >> 16) or copies[name] > 1:
                raise unsafe_file(name, "the zip holds this as a link, or twice.")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise unsafe_file(name, "only stored and deflated files are read. Use `troth pack`.")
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
        check_size(name, member.file_size, limit)
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)
        except Exception as error:  # zipfile and zlib raise many kinds on a damaged member
            raise unsafe_file(name, f"it is damaged in the zip ({error}).") from None

    def names(self, folder: str) -> list[str]:
        return sorted(name for name in self._members if name.rpartition("/")[0] == folder)


def expands_too_far(archive: zipfile.ZipFile, path: Path) -> bool:
    expanded = sum(member.file_size for member in archive.infolist())
    return expanded > max(limits.TEXT_BYTES, limits.ZIP_EXPANSION * path.stat().st_size)


def write_archive(files: Mapping[str, Callable[[], bytes | None]], target: Path) -> None:
    """Zip those of the files that exist, reading one at a time. The same files give the same bytes."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder) / target.name
        for method in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
            with zipfile.ZipFile(partial, "w") as archive:
                for name in sorted(files):
                    if (content := files[name]()) is not None:
                        member = zipfile.ZipInfo(name)
                        member.external_attr = (stat.S_IFREG | 0o644) << 16
                        archive.writestr(member, content, method)
            if not expands_too_far(archive, partial):
                break
        partial.replace(target)
