"""Bytes become text."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

import chardet

from troth.tables.source import TableSource

# Only Unicode and Windows-1252 are read. The others are listed so that they are not taken for it.
_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252",
    "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5", "euc_jis_2004",
    "mac_roman",
)  # fmt: skip
_WORD = re.compile(rb"(?<![^\x00- ,;])[^\x00- ,;\x80-\xff]*+[\x80-\xff][^\x00- ,;]*")  # with a byte beyond ASCII
_LONE_BYTE = re.compile(rb"[^A-Za-z\x80-\xff]*[\x80-\xff][^A-Za-z\x80-\xff]*")  # a word in any code page
_MISREAD_UTF8 = re.compile(rb"\xc3[\xa0-\xbf]|\xe2\x80")  # as in "cafÃ©"
_CLOSE_CALL = 0.5  # of the best confidence: a few accented letters fit several code pages about equally


def encoding_of(source: TableSource) -> str:
    sample = _sample(source.unpacked)
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False)
    best, least = guesses[0]["encoding"] or "", guesses[0]["confidence"] * _CLOSE_CALL
    if best.startswith("utf"):
        return best.removesuffix("-sig")
    if _MISREAD_UTF8.search(sample):
        return "utf-8"  # with a stray byte, which decoding refuses by its line
    close = [guess["encoding"] for guess in guesses if guess["encoding"] and guess["confidence"] >= least]
    if sample.decode("cp1252", "replace") in (sample.decode(encoding, "replace") for encoding in close):
        return "cp1252"
    looks_like = f", and may be {best}" if best else ""
    raise source.refusal(f"this is not plainly UTF-8, UTF-16 or Windows-1252{looks_like}. Save the file as UTF-8.")


def _sample(content: bytes) -> bytes:
    """The words that tell encodings apart. In a whole table, the ASCII around them would outweigh them."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return content
    if content.isascii():
        return b""
    words = list(dict.fromkeys(_WORD.findall(content)))
    return b" ".join([word for word in words if not _LONE_BYTE.fullmatch(word)] or words) + b" "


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
