"""Deal intact and lesioned states to processes, so that no other row of a batch shows which a row is."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from troth.phases.stream.spec import Lesion


class Trial(NamedTuple):
    """One state, and the rows whose queries are put to it."""

    lesion: Lesion | None
    rows: tuple[int, ...]
    streams: tuple[int, ...]
    """Those that the state is made from: its own, and the lender of a channel if there is one."""


def deal(trials: Sequence[Trial], chance: random.Random) -> list[list[Trial]]:
    """A batch for each process. Every trial is equally likely to be in any of them, whatever its lesion.

    No batch draws on a stream twice: a channel that showed up in two states would mark one of them as lesioned.
    """
    borrowing = [trial for trial in trials if len(trial.streams) > 1]
    uses = Counter(stream for trial in trials for stream in trial.streams)
    loans = Counter(stream for trial in borrowing for stream in trial.streams)
    # Enough that one is always free, if the trials that need two streams go first.
    count = max([1, *uses.values(), *(sum(loans[stream] for stream in trial.streams) - 1 for trial in borrowing)])
    batches: list[list[Trial]] = [[] for _ in range(count)]
    taken: dict[int, set[int]] = defaultdict(set)
    for trial in sorted(trials, key=lambda trial: -len(trial.streams)):
        free = set(range(count)).difference(*(taken[stream] for stream in trial.streams))
        batches[place := chance.choice(sorted(free))].append(trial)
        for stream in trial.streams:
            taken[stream].add(place)
    return [batch for batch in batches if batch]
