"""Bytes become text."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

lazy import chardet

from troth.tables.source import TableSource

# What spreadsheets and shells save. With all that chardet knows, a rare code page often wins on a few letters.
_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256",
    "cp866", "cp874", "koi8_r", "cp932", "cp949", "gb18030", "big5", "euc_jis_2004", "mac_roman",
)  # fmt: skip
_USUAL, _USUAL_WEIGHT = "cp1252", 2.5  # a lone é fits several code pages about equally
_MISREAD_UTF8 = re.compile(rb"\xc3[\xa0-\xbf]|\xe2\x80|\A\xef\xbb\xbf|[\xc2-\xef][\x80-\xbf]+[\xc2-\xef][\x80-\xbf]")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_IN_A_WORD = re.compile(rb"[\x80-\xff]{2}|[A-Za-z]{2}[\x80-\xff]|[\x80-\xff][A-Za-z]{2}")


def encoding_of(source: TableSource) -> str:
    if (content := source.unpacked).isascii():
        return "utf-8"
    if not content.startswith(_WIDE_MARKS):  # rows in English would outweigh the few that tell
        content = b"\n".join(line for line in content.splitlines() if not line.isascii())
    guesses = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content), include_encodings=_ENCODINGS, compat_names=False
    )
    best = max(guesses, key=lambda each: each["confidence"] * (_USUAL_WEIGHT if each["encoding"] == _USUAL else 1))
    if (name := best["encoding"]) == _USUAL and _MISREAD_UTF8.search(content):
        return "utf-8"  # with a stray byte, as in "cafÃ©", which decoding refuses by its line
    if name and name.startswith("utf"):
        return name.removesuffix("-sig")
    # A lone sign, as in µg, gives a guess nothing to go on. And it makes no difference which code page reads an é.
    is_usual = content.decode(name or "ascii", "replace") == content.decode(_USUAL, "replace")
    if is_usual or not _IN_A_WORD.search(content):
        return _USUAL
    if name and best["confidence"] > chardet.MINIMUM_THRESHOLD:
        return name
    raise source.refusal(f"the encoding is unclear{f', and may be {name}' if name else ''}. Save the file as UTF-8.")


def decoded_pieces(stream: BinaryIO, size: int, source: TableSource) -> Iterator[str]:
    """A stream's text, about `size` bytes at a time. The first piece that is not ASCII decides the encoding."""
    decoder, line = None, 1
    while piece := stream.read(size):
        while piece[-1] >= 0x80 and (more := stream.read(4)):  # so that it ends on a whole character
            piece += more
        if decoder is None and not piece.isascii():
            encoding = encoding_of(TableSource(piece, source.file, code=source.code))
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(piece, final=len(piece) < size) if decoder else piece.decode()
        except UnicodeDecodeError as error:
            line += piece.count(b"\n", 0, error.start)
            raise source.refusal("the encoding changes here. Save the whole file as UTF-8.", line) from None
        yield text
        line += text.count("\n")
