"""Find lessons' vectors, number for number, among other numbers or in a buffer that does not say its type."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from ahocorasick_rs import BytesAhoCorasick
from numpy.typing import NDArray

FEWEST_ROWS = 3  # fewer are an example, or a statistic that happens to be a lesson
_FEWEST_DISTINCT_VALUES = 3


class ExactVectors:
    """Each vector as it would lie in memory, and as it would be read back from text."""

    def __init__(self, vectors: Collection[tuple[str, Sequence[float]]]) -> None:
        self._rows = {
            spelling: row
            for row, vector in vectors
            if len(set(vector)) >= min(len(vector), _FEWEST_DISTINCT_VALUES) and any(value % 0.25 for value in vector)
            for spelling in (_rounded(np.array(vector)), *(np.array(vector, kind).tobytes() for kind in ("<f4", "<f8")))
        }
        self._names, self._automaton = list(self._rows.values()), BytesAhoCorasick(list(self._rows))

    def find(self, content: bytes) -> Iterator[tuple[str, int]]:
        for index, start, _ in self._automaton.find_matches_as_indexes(content, overlapping=True):
            yield self._names[index], start

    def among(self, numbers: NDArray[Any]) -> Iterator[tuple[str, int]]:
        """With the index of each one's first number."""
        return ((row, start // 8) for row, start in self.find(_rounded(numbers)))


def _rounded(numbers: NDArray[Any]) -> bytes:
    with np.errstate(all="ignore"):
        return (np.round(numbers.astype(np.float64), 4) + 0.0).astype("<f8").tobytes()
