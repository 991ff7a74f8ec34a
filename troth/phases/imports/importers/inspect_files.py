"""Find Inspect AI's logs, and load one in its .eval or its .json form."""

import copy
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import Any

from troth.phases.imports.importers.files import files_in
from troth.records import limits

Json = dict[str, Any]

_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, zstd.ZstdError, struct.error, EOFError)
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, *_ZIP_DAMAGE)
DAMAGED = "the file is damaged, or Inspect did not write it"

_NOT_LOGS = ("logs.json", "eval-set.json", "listing.json")
_SAMPLE_FIELDS = ("id", "epoch", "input", "target", "metadata", "scores", "error")


class TooLargeError(ValueError):
    pass


def logs_in(source: Path) -> Iterator[Path]:
    return (path for path in files_in(source, ".eval", ".json") if path.name not in _NOT_LOGS)


def load_log(content: bytes, suffix: str, with_reductions: bool = False) -> Json:
    """Where a name stands twice in the zip, the later member replaces the earlier, as Inspect has it."""
    if suffix != ".eval":
        return dict(json.loads(content))
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = {member.filename: member for member in archive.infolist()}
    if sum(member.file_size for member in members.values()) > limits.EVAL_LOG_BYTES:
        raise TooLargeError(f"unpacked, it is over the limit of {limits.EVAL_LOG_BYTES:,} bytes")

    def load(member: zipfile.ZipInfo) -> Any:
        if member.file_size > limits.TEXT_BYTES:
            raise TooLargeError(f"unpacked, its {member.filename} is over the limit of {limits.TEXT_BYTES:,} bytes")
        return json.loads(_unpacked(archive, member))

    log: Json = load(members.get("header.json") or members["_journal/start.json"])
    if with_reductions and "reductions.json" in members:
        log["reductions"] = load(members["reductions.json"])
    samples = (load(member) for name, member in members.items() if name.startswith("samples/"))
    return log | {"samples": [{key: sample.get(key) for key in _SAMPLE_FIELDS} for sample in samples]}


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Inspect starts a new Zstandard frame every 200 MiB, and zipfile alone would stop after the first."""
    if member.compress_type != zipfile.ZIP_ZSTANDARD:
        return archive.read(member)
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC  # it is of the unpacked bytes
    plain = zstd.ZstdFile(archive.open(packed)).read(member.file_size)
    if zlib.crc32(plain) != member.CRC:
        raise ValueError("wrong checksum")
    return plain
