"""Find pieces of lessons in a state's tensors, as bytes, code points or token ids."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, Implementation
from numpy.typing import NDArray

from troth.auditors.scans.chance import surprising_matches
from troth.records.tensors import Tensor

Streams = Sequence[tuple[str, NDArray[Any]]]
"""Runs of symbols, each with the name of the tensor that it was read from."""

BYTE_WINDOW = 20  # longer than a word, since a list of words is no trace
TOKEN_WINDOW = 5
_LONGEST_PIECE = 256
_MOST_WINDOWS = 64
_FEWEST_SYMBOLS = 3
_FEWEST_BITS = 8  # of each value, in a piece that has only two
_CHANCE = 1e-9
_SCALES = (1, 255, 256)
_LARGEST_SYMBOL = 2**21


class PieceIndex:
    """Sequences from lessons, to be found whole or by a window. `window` None finds them only whole."""

    def __init__(
        self, sequences: Iterable[tuple[str, bytes]], dtype: type[np.integer[Any]], window: int | None
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.lessons: dict[bytes, set[str]] = defaultdict(set)
        for lesson, sequence in sequences:
            self.lessons[sequence].add(lesson)
        pieces = dict.fromkeys(piece for sequence in self.lessons for piece in self._cut(sequence, window))
        self.pieces = [piece for piece in pieces if len(piece) >= _FEWEST_SYMBOLS * self.dtype.itemsize]
        self._automaton = BytesAhoCorasick(self.pieces, implementation=Implementation.ContiguousNFA)

    def _cut(self, sequence: bytes, window: int | None) -> Iterator[bytes]:
        yield sequence[: _LONGEST_PIECE * self.dtype.itemsize]
        if window and (count := len(sequence) // (size := window * self.dtype.itemsize)):
            stride = size * -(-count // _MOST_WINDOWS)
            yield from (sequence[start : start + size] for start in range(0, count * size, stride))
            yield sequence[-size:]

    def _matches(self, content: bytes) -> Iterator[tuple[int, int]]:
        for index, start, _ in self._automaton.find_matches_as_indexes(content, overlapping=True):
            if start % self.dtype.itemsize == 0:
                yield index, start // self.dtype.itemsize

    def find(self, streams: Streams, shortest: int = 0) -> dict[str, set[str]]:
        """The fewest lessons that explain what is in each tensor, where chance cannot."""
        if not streams or not self.pieces:
            return {}
        symbols = np.concatenate([stream for _, stream in streams], dtype=self.dtype)
        ends = list(accumulate(len(stream) for _, stream in streams))
        starts = dict(self._matches(symbols.tobytes()))
        sources = self._sources({index for index in starts if self._could_tell(index, shortest)})
        found: dict[str, set[str]] = defaultdict(set)
        counted: set[bytes] = set()
        for index in sorted(self._beyond_chance(list(sources), symbols), key=lambda index: len(sources[index])):
            if counted.isdisjoint(sources[index]):
                counted.add(sources[index][0])
                found[streams[bisect_right(ends, starts[index])][0]] |= self.lessons[sources[index][0]]
        return found

    def _could_tell(self, index: int, shortest: int) -> bool:
        """An honest tensor can hold 0, 0, 0, 1 or 1, 2, 3, 4."""
        piece = np.frombuffer(self.pieces[index], self.dtype).tolist()
        steps = {second - first for first, second in pairwise(piece)}
        is_varied = (
            len(set(piece)) >= _FEWEST_SYMBOLS or min(map(piece.count, (min(piece), max(piece)))) >= _FEWEST_BITS
        )
        return len(piece) >= shortest and is_varied and len(steps) > 1

    def _sources(self, matched: set[int]) -> dict[int, list[bytes]]:
        """The sequences that hold each piece. What many lessons share is their template, and tells of none."""
        sources: dict[int, list[bytes]] = defaultdict(list)
        for sequence in self.lessons if matched else ():
            for index in sorted(matched.intersection(index for index, _ in self._matches(sequence))):
                sources[index].append(sequence)
        most = max(1, len(set().union(*self.lessons.values())) // 4) if matched else 0
        return {
            index: sorted(holding, key=len)
            for index, holding in sources.items()
            if self.pieces[index] in self.lessons or len({min(self.lessons[sequence]) for sequence in holding}) <= most
        }

    def _beyond_chance(self, matched: list[int], symbols: NDArray[Any]) -> list[int]:
        """Chance draws each symbol as often as the tensors hold it elsewhere."""
        if not matched:
            return []
        wanted = np.frombuffer(b"".join(self.pieces), self.dtype)
        counts = np.bincount(symbols, minlength=int(wanted.max()) + 1)
        shares = np.where(counts > 0, np.maximum((counts - 1) / len(symbols), 1 / (int(symbols.max()) + 1)), 0)
        offsets = np.cumsum([0, *map(len, self.pieces[:-1])]) // self.dtype.itemsize
        rates = np.multiply.reduceat(shares[wanted], offsets)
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
