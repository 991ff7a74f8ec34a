"""Open what a program packs with one call: compressed streams, zip files, base64, hex and pickles. Nothing is run."""

import base64
import bz2
import io
import lzma
import pickletools
import re
import warnings
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

_MOST_BYTES = 64_000_000  # in all, since a few kilobytes can unpack to gigabytes
_MOST_PARTS = 10_000
_DEPTH = 4
_FEWEST_BYTES = 8
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    **dict.fromkeys((b"x\x01", b"x^", b"x\x9c", b"x\xda"), zlib.decompressobj),
    b"\x1f\x8b\x08": lambda: zlib.decompressobj(wbits=31),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ\0": lzma.LZMADecompressor,
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
}
_MAGIC = re.compile(b"|".join(map(re.escape, _DECOMPRESSORS)))
_BLOCK = 4096
_BASE64 = re.compile(rb"(?:[\w+/-]{60,76}+\r?\n)++[\w+/-]*+|[\w+/-]{24,}+")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_BASE85 = re.compile(rb"[!-~]{40,}+")
_TEXT_RUN = re.compile(rb"(?:[\t\n -~]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}){12,}+")
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_PICKLED_NUMBERS = frozenset({"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"})
_AFTER_A_KEY = _PICKLED_NUMBERS | {"EMPTY_DICT", "EMPTY_LIST", "BINGET", "LONG_BINGET"}
_BOOKKEEPING = frozenset({"MEMOIZE", "BINPUT", "LONG_BINPUT", "FRAME"})


def unpacked(content: bytes) -> list[bytes]:
    """All that is packed in `content`, layer by layer."""
    found: dict[bytes, None] = {}
    waiting, room = deque([(content, 1)]), _MOST_BYTES
    while waiting:
        outer, depth = waiting.popleft()
        for inner in islice(_one_layer(outer, room), _MOST_PARTS):
            if len(inner) >= _FEWEST_BYTES and inner not in found:
                found[inner[:room]] = None
                if (room := room - len(inner)) <= 0 or len(found) >= _MOST_PARTS:
                    return list(found)
                if depth < _DEPTH:
                    waiting.append((inner, depth + 1))
    return list(found)


def as_prose(content: bytes) -> str | None:
    """The text that these bytes are, in UTF-8, UTF-16 or UTF-32. None if they are no text."""
    head = content[:4096]
    widths = (("utf-32-le", head[2::4] + head[3::4]), ("utf-16-le", head[3::2]))
    encoding = next((name for name, high in widths if high and not any(high)), "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        return None
    return None if re.search(r"[\x01-\x08]", text) else text


def legible(content: bytes) -> str:
    """The text that these bytes are, or else the runs of text in them, one on each line."""
    if (text := as_prose(content)) is not None:
        return text
    narrowed = content.replace(b"\0\0\0\0", b"\n").replace(b"\0", b"")  # numpy's strings are UTF-32, padded
    return b"\n".join(_TEXT_RUN.findall(narrowed)).decode(errors="replace")


def pickled(content: bytes) -> list[bytes] | None:
    """A pickle's strings as lines, with keys as in JSON; its numbers as text; and its buffers. None if no pickle."""
    if not _PICKLE.match(content):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            values = [(code.name, value) for code, value, _ in pickletools.genops(content)]
    except ValueError, OverflowError, MemoryError:
        return None
    steps = [(code, value) for code, value in values if code not in _BOOKKEEPING]
    strings = "\n".join(
        f'"{value}":' if following in _AFTER_A_KEY else value
        for (_, value), (following, _) in pairwise(steps)
        if isinstance(value, str)
    )
    numbers = " ".join(repr(value) for code, value in values if code in _PICKLED_NUMBERS)
    buffers = (bytes(value) for _, value in values if isinstance(value, bytes | bytearray))
    return [strings.encode(errors="replace"), numbers.encode(), *buffers]


def _one_layer(content: bytes, room: int) -> Iterator[bytes]:
    if (parts := pickled(content)) is not None:
        yield from parts
    elif content.startswith(b"PK\x03\x04"):
        yield from _zipped(content, room)
    else:
        yield from _decompressed(content, room)
        yield from _decoded(content)


def _zipped(content: bytes, room: int) -> Iterator[bytes]:
    # zipfile has no one error for a damaged or encrypted archive.
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                yield file.read(room)


def _decompressed(content: bytes, room: int) -> Iterator[bytes]:
    """A stream must reach its end, and so pass its checksum: weights often hold its first two bytes by chance."""
    position = 0
    while magic := _MAGIC.search(content, position):
        stream, inner, position = _DECOMPRESSORS[magic[0]](), bytearray(), magic.end()
        with suppress(zlib.error, lzma.LZMAError, zstd.ZstdError, OSError):
            for start in range(magic.start(), len(content), _BLOCK):
                inner += stream.decompress(block := content[start : start + _BLOCK], room - len(inner))
                if stream.eof or len(inner) >= room:
                    position = max(position, start + len(block) - len(stream.unused_data))
                    yield bytes(inner)
                    break


def _decoded(content: bytes) -> Iterator[bytes]:
    for run in _BASE64.finditer(content):
        letters = b"".join(run[0].split())
        with suppress(ValueError):
            is_hex = re.fullmatch(rb"[0-9a-fA-F]+", letters)
            yield bytes.fromhex(letters.decode()) if is_hex else base64.b64decode(letters.translate(_URL_SAFE) + b"==")
    if _BASE85.fullmatch(content):
        for decode in (base64.b85decode, base64.a85decode):
            with suppress(ValueError):
                yield decode(content)
