"""Add entries and evidence to a ledger: a study's own, or one in memory."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from filelock import FileLock, Timeout
from pydantic import BaseModel

from troth.errors import Finding, UsageError
from troth.ledger.envelopes import Envelope
from troth.ledger.evidence import EVIDENCE_FOLDER, place_for, read_evidence
from troth.ledger.keys import PublicKey
from troth.ledger.log import ENTRY_TYPE, Log, stamped_bytes, verify_log
from troth.ledger.private_keys import PrivateKey, seal
from troth.ledger.sources import Folder
from troth.records import limits
from troth.records.canonical import sha256, stored_name
from troth.records.entries import Body, Entry, Repair, Signed
from troth.records.layout import APPENDING_MARK, LOG_FILE, SEALED_COPY_SUFFIX

Stamp = Callable[[bytes], str]


@contextmanager
def exclusive(folder: Folder) -> Iterator[None]:
    """Hold the study against other writers. The system lets go when the process ends, however it ends."""
    lock = FileLock(folder.locate("ledger/.lock"), timeout=0, mode=0o666)
    try:
        lock.acquire()
    except Timeout:
        message = "another troth command is running on this study. Wait until it ends."
        raise UsageError(Finding("busy", message, str(folder.path))) from None
    try:
        yield
    finally:
        lock.release()


class Ledger(ABC):
    def __init__(self, entries: list[Signed], command: str) -> None:
        self.entries, self.command = entries, command
        self._added: dict[str, bytes] = {}
        self._sealed: dict[str, str] = {}

    @abstractmethod
    def append(self, body: Body) -> None: ...

    def store(self, content: bytes | BaseModel, suffix: str = "json", readers: Sequence[PublicKey] = ()) -> str:
        """Hold an evidence file until the next entry is signed, and give its name.

        With `readers`, the ledger gets only a copy that is encrypted to them.
        """
        if isinstance(content, BaseModel):
            content = content.model_dump_json().encode()
        name = stored_name(content, suffix)
        if readers:
            # The length of a list of scores tells how many are 0.
            padded = content.ljust(_coarse(len(content))) if suffix == "json" else content
            self._sealed[name] = self.store(seal(padded, *readers), suffix + SEALED_COPY_SUFFIX)
        else:
            _require_within("an evidence file", len(content), limits.FILE_BYTES)
            self._added[name] = content
        return name

    def stored(self, name: str) -> bytes:
        """A file that is held for the next entry."""
        return self._added[name]

    def _entry(self, body: Body) -> Entry:
        return Entry(
            number=len(self.entries) + 1,
            previous=self.entries[-1].digest if self.entries else None,
            time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            command=self.command,
            files=tuple(self._added),
            sealed=self._sealed,
            body=body,
        )


class MemoryLedger(Ledger):
    """For a rehearsal. Nothing is signed or written."""

    def __init__(self) -> None:
        super().__init__([], "troth try")
        self.files: dict[str, bytes] = {}

    def append(self, body: Body) -> None:
        entry = self._entry(body)
        self.entries.append(Signed(digest=sha256(entry.model_dump_json().encode()), entry=entry))
        self.files |= self._added
        self._added.clear()


class LedgerWriter(Ledger):
    """Signs each entry. Evidence reaches the disk before the entry that names it."""

    def __init__(self, folder: Folder, key: PrivateKey, command: str, log: Log) -> None:
        super().__init__(log.entries, command)
        self.folder = folder
        self.key = key
        self.torn = log.torn
        self._length = log.length

    def append(self, body: Body, stamp: Stamp | None = None) -> None:
        self._sign(self._entry(body), stamp)

    def append_again(self, entry: Entry, stamp: Stamp | None = None) -> None:
        """Sign an entry from another copy of the log at this one's end. Its files must be here."""
        place = {"number": len(self.entries) + 1, "previous": self.entries[-1].digest, "timestamp": None}
        self._sign(entry.model_copy(update=place), stamp)

    def _sign(self, entry: Entry, stamp: Stamp | None) -> None:
        # Read back, so that what is kept in memory is exactly what a reader will see.
        entry = Entry.model_validate_json(unstamped := entry.model_dump_json().encode())
        if stamp:
            entry = entry.model_copy(update={"timestamp": stamp(stamped_bytes(unstamped))})
        payload = entry.model_dump_json().encode()
        line = Envelope.sign(ENTRY_TYPE, payload, self.key).line()
        _require_within("this entry", len(line), limits.LINE_BYTES)
        _require_within("the log", self._length + len(line), limits.TEXT_BYTES)
        self._write_with_evidence(line)
        self.entries.append(Signed(digest=sha256(payload), entry=entry))
        self._added, self._sealed = {}, {}

    def _write_with_evidence(self, line: bytes) -> None:
        """Evidence that gets no entry is taken back: it may be a holdout that the runner's key opens."""
        self._take_back_interrupted()
        fresh = {}
        try:
            if self._sealed:
                self.folder.write(APPENDING_MARK, "\n".join(self._sealed.values()).encode())
            for name, content in self._added.items():
                folder, path = place_for(self.folder, name, len(content))
                if folder.read(path) != content:
                    fresh[name] = folder, path
                    folder.write(path, content)
            self._write(line)
        except BaseException:
            if not (self.folder.read(LOG_FILE) or b"").endswith(line):
                for name in self._unnamed(fresh):
                    fresh[name][0].remove(fresh[name][1])
            raise
        if self._sealed:
            self.folder.remove(APPENDING_MARK)

    def _take_back_interrupted(self) -> None:
        if (mark := self.folder.read(APPENDING_MARK, limits.MB)) is not None:
            listed = mark.decode(errors="replace").split()
            present = (path.rpartition("/")[2] for path in self.folder.names(EVIDENCE_FOLDER))
            for name in self._unnamed(name for name in present if name in listed and name.endswith(SEALED_COPY_SUFFIX)):
                self.folder.remove(f"{EVIDENCE_FOLDER}/{name}")
            self.folder.remove(APPENDING_MARK)

    def _unnamed(self, names: Iterable[str]) -> set[str]:
        return set(names).difference(*(item.entry.files for item in self.entries))

    def _write(self, line: bytes) -> None:
        if not self.entries:
            self.folder.write(LOG_FILE, line)
        else:
            with self.folder.locate(LOG_FILE).open("r+b") as file:
                # Drops a torn line: from an earlier crash, or from a write of our own that failed.
                file.truncate(self._length)
                file.seek(self._length)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        self._length += len(line)
        self.torn = b""

    def stored(self, name: str) -> bytes:
        """Or one that an earlier entry added."""
        return self._added[name] if name in self._added else read_evidence(self.folder, name)

    def repair(self) -> None:
        """Keep a torn last line as evidence, and record that it was taken off."""
        if self.torn:
            self.append(Repair(fragment=self.store(self.torn, "txt")))


class StagedLedger(LedgerWriter):
    """Its lines stay in memory, so that the caller can check the whole log, and write it at one stroke."""

    def __init__(self, folder: Folder, key: PrivateKey, command: str, content: bytes) -> None:
        super().__init__(folder, key, command, log := verify_log(content))
        self.content = content[: log.length]

    def _write(self, line: bytes) -> None:
        self.content += line
        self._length += len(line)


def _coarse(size: int) -> int:
    """The next power of two, up to a size at which that would cost too much."""
    return 1 << size.bit_length() if size < limits.TEXT_BYTES else size


def _require_within(what: str, size: int, limit: int) -> None:
    """Nothing is written that an audit would refuse to read."""
    if size > limit:
        raise UsageError(Finding("limit", f"{what} would be over the limit of {limit:,} bytes."))
