"""Bytes become text."""

import codecs
import math
from collections.abc import Iterator
from typing import BinaryIO

import charset_normalizer

from troth.tables.source import TableSource

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def encoding_of(source: TableSource) -> str:
    matches = charset_normalizer.from_bytes(
        source.unpacked, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # In the order of the list: the library ranks for prose, and takes UTF-8 with symbols such as ∑ for cp1252.
    if (encoding := min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)) is None:
        raise source.refusal("this is not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.")
    return codecs.lookup(encoding).name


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
