"""Polars keeps the first of two equal keys in silence, so a chunk that may have some is read by line."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

_WORD = 8


def may_repeat_a_key(chunk: bytes, raw: pl.DataFrame) -> bool:
    """Never false if a line has a key twice. `raw` is what polars read from the chunk."""
    # Each member has a colon. If the cells account for all of them, no member was dropped.
    colons = np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(":"))
    if colons == sum(raw.height - column.null_count() for column in raw):
        return False
    hashes = np.sort(_key_hashes(b"\n" * _WORD + chunk + b"\n"))
    return bool((hashes[1:] == hashes[:-1]).any())


def _key_hashes(chunk: bytes) -> NDArray[np.uint64]:
    """Of each key's line, length and last bytes, and of some before those. The chunk is padded at both ends."""
    data = np.frombuffer(chunk, np.uint8)
    words: NDArray[np.uint64] = np.ndarray(len(chunk) - _WORD + 1, "<u8", chunk, strides=1)  # one from each byte on
    quotes = np.flatnonzero(data == ord('"'))
    after = data[1:][quotes]
    closing = np.flatnonzero((after == ord(":")) | (after <= ord(" ")))
    closing = closing[closing > 0]
    start, end = quotes[closing - 1], quotes[closing]
    length = (end - start).astype(np.uint64)
    hashes: NDArray[np.uint64] = words[end - _WORD] >> (8 * (_WORD - np.minimum(length, _WORD)))
    long = np.flatnonzero(length > _WORD)
    for place in (start[long], (start[long] + end[long] - _WORD) // 2):
        hashes[long] = hashes[long] * 1_000_003 + words[place]
    first_keys = np.searchsorted(end, np.flatnonzero(data == ord("\n")))
    lines = np.repeat(np.arange(len(first_keys) - 1, dtype=np.uint64), np.diff(first_keys))
    hashes += (lines * 1_000_003 + length) * np.uint64(0x9E3779B97F4A7C15)
    return hashes
