"""Polars keeps the first of two equal keys in silence, so a chunk that may have some is read by line."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

_BLOCK_BYTES = 2**18  # so that the arrays stay in the processor's cache
_HASHED_BYTES = 64
_ONES = np.uint64(0x0101010101010101)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SPACED_KEY = re.compile(rb'"\s+:')


def may_repeat_a_key(chunk: bytes, raw: pl.DataFrame) -> bool:
    """Never false if a line has a key twice. `raw` is what polars read from the chunk."""
    # Each member has a colon. If the cells account for all of them, no member was dropped.
    colons = np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(":"))
    if colons == sum(raw.height - column.null_count() for column in raw):
        return False
    start = 0
    while start < len(chunk):
        end = chunk.find(b"\n", start + _BLOCK_BYTES) + 1 or len(chunk)
        if _has_equal_keys(b"\n" * _HASHED_BYTES + chunk[start:end] + b"\n"):
            return True
        start = end
    return False


def _has_equal_keys(block: bytes) -> bool:
    data = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(data == ord(":")) - 1
    before = data.take(ends)
    if (before <= ord(" ")).any() and _SPACED_KEY.search(block):
        return True
    ends = ends[before == ord('"')]
    first_keys = np.searchsorted(ends, np.flatnonzero(data == ord("\n")))
    lines = np.repeat(np.arange(len(first_keys) - 1, dtype=np.uint64), np.diff(first_keys))
    hashes = np.sort(_hashes(block, ends) + lines * _MIXER)
    return bool((hashes[1:] == hashes[:-1]).any())


def _hashes(block: bytes, ends: NDArray[np.intp], length: int = _HASHED_BYTES) -> NDArray[np.uint64]:
    """Of the bytes from each end back to a quote, eight at a time."""
    # One from each byte on. Big-endian, so that the byte nearest to the end is the lowest.
    words: NDArray[np.uint64] = np.ndarray(len(block) - 7, ">u8", block, strides=1)[ends - 8].astype(np.uint64)
    zeroed = words ^ (_ONES * ord('"'))
    quotes = (zeroed - _ONES) & ~zeroed & (_ONES << 7)  # its lowest bit marks the nearest quote
    words &= (quotes & -quotes) - 1
    if length > 8 and len(longer := np.flatnonzero(quotes == 0)):
        words[longer] += _hashes(block, ends[longer] - 8, length - 8) * 1_000_003
    return words
