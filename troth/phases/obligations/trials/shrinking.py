"""Cut a failing stream down to the rows that make it fail."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import compress
from random import Random

from hypothesis import HealthCheck, Phase, find, settings, strategies
from hypothesis.errors import NoSuchExample

Kept = tuple[int, ...]

_PARTS_AT_ONCE = 8
_SETTINGS = settings(
    database=None, max_examples=30, phases=[Phase.generate, Phase.shrink], suppress_health_check=list(HealthCheck)
)
# Hypothesis cannot start from a given example. A part is nearly always drawn as kept, and shrinks to dropped.
_IS_KEPT = strategies.tuples(*[strategies.booleans()] * 4).map(any)


def shrink(count: int, fails: Callable[[Kept], bool], most_trials: int) -> Kept:
    """Which of `count` failing rows to keep. Unless the trials run out, no single one of them can be dropped."""
    kept, trials = tuple(range(count)), 0

    @cache
    def still_fails(rows: Kept) -> bool:
        nonlocal trials
        trials += 1
        return len(rows) == count or (trials <= most_trials and fails(rows))

    size = -(-count // _PARTS_AT_ONCE)
    while trials <= most_trials:
        before = kept
        for start in reversed(range(0, len(kept), size * _PARTS_AT_ONCE)):
            if trials <= most_trials:
                kept = _drop_parts(kept, start, size, still_fails)
        if size == 1 and kept == before:
            break
        size = max(min(size // 2, -(-len(kept) // _PARTS_AT_ONCE)), 1)
    return kept


def _drop_parts(kept: Kept, start: int, size: int, fails: Callable[[Kept], bool]) -> Kept:
    stop = min(start + size * _PARTS_AT_ONCE, len(kept))
    parts = [kept[first : first + size] for first in range(start, stop, size)]
    choices = strategies.tuples(*[_IS_KEPT] * len(parts))
    subsets = choices.map(lambda flags: sum(compress(parts, flags), kept[:start]) + kept[stop:])
    with suppress(NoSuchExample):
        return find(subsets, fails, settings=_SETTINGS, random=Random(0))
    return kept
