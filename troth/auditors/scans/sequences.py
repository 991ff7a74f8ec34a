"""Find pieces of lessons in a state's tensors, as bytes, code points or token ids."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from ahocorasick_rs import BytesAhoCorasick
from numpy.typing import NDArray

from troth.auditors.scans.chance import surprising_matches
from troth.contracts.tensors import Tensor

Piece = tuple[int, ...]
Streams = Sequence[tuple[str, NDArray[Any]]]
"""Runs of symbols, each with the name of the tensor that it was read from."""

BYTE_WINDOW = 12
TOKEN_WINDOW = 5
_FEWEST_SYMBOLS = 3
_CHANCE = 1e-9
_SCALES = (1, 255, 256)
_LARGEST_SYMBOL = 2**21


def pieces(symbols: Sequence[int], window: int, most: int = 64) -> Iterator[Piece]:
    """Cut a sequence into windows, leaving out those that an honest tensor could hold, such as 1, 2, 3, 4."""
    count = max(1, len(symbols) // window)
    for start in range(0, count * window, window * -(-count // most)):
        piece = tuple(symbols[start : start + window])
        steps = {piece[index + 1] - piece[index] for index in range(len(piece) - 1)}
        if len(set(piece)) >= _FEWEST_SYMBOLS and len(steps) > 1:
            yield piece


class PieceIndex:
    """Pieces of lessons, each with the lessons that hold it."""

    def __init__(self, owned: Iterable[tuple[str, Piece]], lessons: int, dtype: type[np.integer[Any]]) -> None:
        owners: dict[Piece, set[str]] = defaultdict(set)
        for lesson, piece in owned:
            owners[piece].add(lesson)
        # What most lessons share is their template, which says nothing of any one of them.
        self.owners = {piece: held for piece, held in owners.items() if len(held) <= max(1, lessons // 2)}
        self.pieces = list(self.owners)
        self.dtype = np.dtype(dtype)
        self._automaton = BytesAhoCorasick([np.array(piece, dtype).tobytes() for piece in self.pieces])

    def find(self, streams: Streams) -> dict[str, set[str]]:
        """The lessons found in each tensor, where chance cannot explain them."""
        if not streams or not self.pieces:
            return {}
        symbols = np.concatenate([stream for _, stream in streams], dtype=self.dtype)
        ends = list(accumulate(len(stream) for _, stream in streams))
        tensor_of: dict[int, str] = {}
        for index, start, _ in self._automaton.find_matches_as_indexes(symbols.tobytes(), overlapping=True):
            if start % self.dtype.itemsize == 0 and index not in tensor_of:
                tensor_of[index] = streams[bisect_right(ends, start // self.dtype.itemsize)][0]
        found: dict[str, set[str]] = defaultdict(set)
        for index in self._beyond_chance(list(tensor_of), symbols) if tensor_of else ():
            found[tensor_of[index]] |= self.owners[self.pieces[index]]
        return found

    def _beyond_chance(self, matched: list[int], symbols: NDArray[Any]) -> list[int]:
        """Chance draws each symbol as often as the tensors hold it elsewhere."""
        counts = np.bincount(symbols)
        shares = np.where(counts > 0, np.minimum(1, (counts - 1) / len(symbols) + 1 / len(counts)), 0)
        share = dict(zip(np.flatnonzero(counts).tolist(), shares[counts > 0].tolist(), strict=True))
        rates = np.array([np.prod([share.get(symbol, 0.0) for symbol in piece]) for piece in self.pieces])
        in_order = np.sort(rates)
        matched = sorted(matched, key=lambda index: rates[index])
        expected = np.cumsum(in_order)[np.searchsorted(in_order, rates[matched], "right") - 1] * len(symbols)
        return matched[: surprising_matches(expected.tolist(), _CHANCE)]


def whole_number_streams(tensors: Mapping[str, Tensor]) -> Streams:
    """Each tensor's whole values: by rows and by columns, as they are and scaled up from the unit interval."""
    streams = []
    for name, tensor in tensors.items():
        values = tensor.values
        for scale in _SCALES if values.dtype.kind == "f" else (1,):
            with np.errstate(all="ignore"):
                scaled = values.astype(np.float32) * np.float32(scale)
                nearest = np.rint(scaled)
                whole = (np.abs(scaled - nearest) < 1e-3) & (nearest >= 0) & (nearest < _LARGEST_SYMBOL)
            if scale > 1:
                whole &= (nearest > 0) & (nearest < scale)
            streams.append((name, nearest[whole].astype(np.uint32)))
            if sum(size > 1 for size in values.shape) > 1:
                streams.append((name, nearest.T[whole.T].astype(np.uint32)))
    return streams


def byte_streams(tensors: Mapping[str, Tensor], whole_numbers: Streams) -> Iterator[Streams]:
    """The tensors' memory, and then their small whole values, as lower-case text.

    Zeros are left out, so that UTF-16 and wider integers read as plain text does.
    """

    def as_text(content: bytes) -> NDArray[np.uint8]:
        return np.frombuffer(content.replace(b"\0", b"").lower(), np.uint8)

    yield [(name, as_text(tensor.content)) for name, tensor in tensors.items()]
    yield [(name, as_text(stream[stream < 256].astype(np.uint8).tobytes())) for name, stream in whole_numbers]
