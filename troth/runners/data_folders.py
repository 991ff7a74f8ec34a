"""A contract's data folders: where they are, what they must not hold, and the digest of each file."""

import json
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from blake3 import blake3

from troth.errors import Finding, IntegrityError, UsageError, listed, no_such
from troth.records.hub_cache import cached_blob
from troth.records.plan import Plan
lazy from troth.records.entries import Pins

_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[A-Za-z0-9+/]{40}")
_LARGE_FILE = 1 << 20
_LARGEST_KEY = 1 << 16
_MOST_FINDINGS = 10

_Stamp = tuple[int, int, int, int, int]
"""A file's mode, size, inode and two times. No write leaves it as it was, even one that is undone."""


@dataclass(frozen=True)
class DataFolder:
    name: str
    path: Path
    in_study: str | None
    """Its path from the study, where it is inside."""

    @cached_property
    def stamps(self) -> dict[str, _Stamp]:
        return dict(self._walk(""))

    @cached_property
    def digests(self) -> dict[str, str]:
        """BLAKE3 of each file. A subfolder is listed too, since a loader can take its name for a class."""
        names = sorted(self.stamps)[1:]
        with ThreadPoolExecutor(count := os.cpu_count() or 1) as threads:
            shares = threads.map(lambda at: {name: self._digest(name) for name in names[at::count]}, range(count))
            digests = {name: digest for share in shares for name, digest in share.items()}
        return {name: digests[name] for name in names}

    @cached_property
    def cached_files(self) -> list[str]:
        """The files in the Hugging Face cache that its links lead to, and that were pinned with it."""
        plain = (name for name, (mode, *_) in self.stamps.items() if stat.S_ISREG(mode))
        return sorted({str(blob) for name in plain if (blob := cached_blob(self.path / name))})

    def require_pinned(self, pinned: Mapping[str, str], way_back: str) -> None:
        if (found := self.digests) != pinned:
            raise self._changed(pinned, found, f"since the freeze. {way_back}")

    def require_untouched(self) -> None:
        try:
            now = dict(self._walk(""))
        except UsageError as error:
            raise IntegrityError(*error.findings) from None
        if now != self.stamps:
            raise self._changed(
                self.stamps, now, "during the run, so the cell was not kept. Restore it, and run again."
            )

    def _changed(self, old: Mapping[str, object], new: Mapping[str, object], when: str) -> IntegrityError:
        names = list(fates := file_fates(old, new))
        findings = [Finding("frozen_folder", f"this {fates[name]} {when}", self._at(name)) for name in names]
        more = Finding("frozen_folder", f"{len(names) - _MOST_FINDINGS:,} more files differ.", self._at(""))
        return IntegrityError(*findings[:_MOST_FINDINGS], *[more] * (len(names) > _MOST_FINDINGS))

    def _at(self, name: str) -> str:
        return str(self.path / name).encode(errors="replace").decode()

    def refusal(self, name: str, what: str) -> UsageError:
        message = f"the folder {self.name} is open to the subject, and {what}"
        return UsageError(Finding("folder", message, self._at(name)))

    def _walk(self, inside: str) -> Iterator[tuple[str, _Stamp]]:
        try:
            yield inside, _stamp((self.path / inside).stat())
            for entry in list(os.scandir(self.path / inside)):
                if entry.is_dir(follow_symlinks=False):
                    yield from self._walk(f"{inside}{entry.name}/")
                else:
                    yield inside + entry.name, _stamp(entry.stat(follow_symlinks=self._is_cached(entry)))
        except OSError as error:
            raise self.refusal(inside, f"this cannot be read ({error.strerror}).") from None

    def _is_cached(self, entry: os.DirEntry[str]) -> bool:
        """A link to the Hugging Face cache counts as the file that it leads to."""
        return entry.is_symlink() and cached_blob(Path(entry.path)) is not None

    def _digest(self, name: str) -> str:
        (mode, size, *_), path = self.stamps[name], self.path / name
        if stat.S_ISDIR(mode):
            return ""
        if stat.S_ISLNK(mode):
            if not (target := Path(os.path.realpath(path))).is_relative_to(self.path):
                raise self.refusal(name, "this link leads out of it. Put the file itself there.")
            return f"link to {target.relative_to(self.path)}"
        if not stat.S_ISREG(mode):
            raise self.refusal(name, "this is not a plain file. Move it out.")
        if f"/{name}".endswith("/ledger/log.jsonl"):
            raise self.refusal(name, "this is a study's ledger. Move it out.")
        try:
            if size > _LARGE_FILE:
                return blake3(max_threads=blake3.AUTO).update_mmap(path).hexdigest()
            content = path.read_bytes()
        except OSError as error:
            raise self.refusal(name, f"this cannot be read ({error.strerror}).") from None
        if size < _LARGEST_KEY and _PRIVATE_KEY.search(content):
            raise self.refusal(name, "this is a private key. Move it out.")
        return blake3(content).hexdigest()


def file_fates(old: Mapping[str, object], new: Mapping[str, object]) -> dict[str, str]:
    """What became of each file that differs. Subfolders are named only where no file does."""
    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    names = [name for name in names if name and not name.endswith("/")] or names
    return {name: "was added" if name not in old else "changed" if name in new else "was removed" for name in names}


def _stamp(found: os.stat_result) -> _Stamp:
    return found.st_mode, found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns


def withheld_data(plan: Plan) -> list[str]:
    """The data sets whose answers the subject must not see."""
    probed = {phase.scored_data for phase in plan.phases.values()}
    return [name for name, spec in plan.data.items() if spec.sealed or name in probed]


def find_folders(plan: Plan, study: Path, elsewhere: Mapping[str, Path] | None = None) -> dict[str, DataFolder]:
    """Reads none of their files."""
    folders = {}
    withheld = {study / plan.data[name].file: f"the answers of {name}" for name in withheld_data(plan)}
    withheld = {study / "ledger": "the study's ledger", Path(tempfile.gettempdir()): "other cells' files"} | withheld
    for name, written in plan.folders.items():
        path = Path(os.path.realpath((elsewhere or {}).get(name) or study / os.path.expanduser(written)))  # noqa: PTH111
        relative = Path(os.path.normpath(written))
        is_inside = not relative.is_absolute() and not str(relative).startswith(("..", "~"))
        folders[name] = folder = DataFolder(name, path, str(relative) if is_inside else None)
        if not path.is_dir():
            message = f"there is no folder here for {name}. A relative path starts from the study."
            if elsewhere is not None:
                message = f"a replay needs the folder {name}. Give each of {listed(plan.folders)} as --folder NAME=DIR."
            raise UsageError(Finding("folder", message, str(path)))
        for held, what in withheld.items():
            if held.resolve().is_relative_to(path):
                raise folder.refusal("", f"holds {what} ({held}). Give the subject's files a folder of their own.")
        if any(path.is_relative_to((study / written).resolve()) for written in ("ledger", "report")):
            raise folder.refusal("", "Troth writes there. Give the subject's files a folder of their own.")
    return folders


def pinned_folders(
    plan: Plan, pins: Pins, fetch: Callable[[str], bytes], study: Path, elsewhere: Mapping[str, Path] | None = None
) -> dict[str, DataFolder]:
    """Raises IntegrityError, naming the files, if a folder is not the frozen one."""
    for name in (name for name in elsewhere or () if name not in plan.folders):
        raise UsageError(Finding("folder", no_such("folder", name, plan.folders), "--folder"))
    folders = find_folders(plan, study, elsewhere)
    for name, folder in folders.items():
        if name not in pins.folders:
            raise IntegrityError(Finding("frozen_folder", f"the freeze does not pin the folder {name}.", "folders"))
        folder.require_pinned(
            json.loads(fetch(pins.folders[name].listing)), "Restore it, or have the PI amend the plan."
        )
    return folders
