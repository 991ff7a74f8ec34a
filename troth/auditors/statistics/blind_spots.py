"""What no interval can rule out, in a sentence for a verdict and for `troth check`."""

import math
from collections.abc import Callable, Iterable

from troth.records.expressions import Node, ScoreTable, inferences, tables
from troth.records.plan import PREDICTED

_NOTABLE = 0.025


def blind_spots(rules: Iterable[Node], seeds: int, clusters_in: Callable[[ScoreTable], int | None]) -> str:
    """Empty if the rules read no interval, or if the evidence is ample."""
    read = tables(*inferences(*rules))
    doubts = []
    if read and seeds == 1:
        doubts.append("that another seed would give another result, since only one ran")
    elif read and (missed := 0.8**seeds) > _NOTABLE:
        doubts.append(
            f"that 1 run in 5 fails, as by diverging ({seeds} seeds would show none {missed:.0%} of the time)"
        )
    clusters = min(filter(None, map(clusters_in, read)), default=math.inf)
    if (missed := 0.95**clusters) > _NOTABLE:
        doubts.append(f"that 1 cluster in 20 fails ({clusters} clusters would show none {missed:.0%} of the time)")
    if any(table.data and math.isinf(table.spec.high - table.spec.low) for table in read if table.column != PREDICTED):
        doubts.append("rare extreme scores, since these scores have no known range")
    return f"The evidence cannot rule out {'; or '.join(doubts)}." if doubts else ""
