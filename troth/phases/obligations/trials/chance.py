"""Draws and waves that are the same to the last bit on every machine and Python version.

Of `random`, Python promises to keep only `random()` for a given seed, and `math.sin` is the C library's own.
"""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from random import Random


class Chance:
    def __init__(self, seed: str) -> None:
        source = Random()
        source.seed(seed, version=2)
        self.random = source.random

    def below(self, count: int) -> int:
        return min(int(self.random() * count), count - 1)

    def choice[Item](self, items: Sequence[Item]) -> Item:
        return items[self.below(len(items))]

    def weighted[Item](self, items: Sequence[Item], weights: Sequence[float]) -> Item:
        *edges, total = accumulate(weights)
        return items[bisect(edges, self.random() * total)]

    def sample[Item](self, items: Sequence[Item], count: int) -> list[Item]:
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in range(count)]


def wave(turns: float) -> float:
    """Close to the sine of so many turns, from two parabolas."""
    x = 2 * (turns % 1) - 1
    return 4 * x * (abs(x) - 1)
