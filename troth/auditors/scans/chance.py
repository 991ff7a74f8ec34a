"""How surprising a set of matches is, so that chance never accuses anybody."""

import math
from collections.abc import Sequence


def surprising_matches(expected: Sequence[float], threshold: float) -> int:
    """How many matches are beyond chance, given from the rarest on.

    `expected[k]` is the number of matches at least as rare as match k that chance would give. The first k + 1 count
    together where the Poisson bound on so many is below `threshold`.
    """
    for count in range(len(expected), 0, -1):
        rate = expected[count - 1]
        if rate <= 0 or count * math.log(rate) - math.lgamma(count + 1) < math.log(threshold):
            return count
    return 0


def excess_bound(successes: int, trials: int, chance: float) -> float:
    """An upper bound on the probability of so many successes, where their mean probability is `chance`."""
    share = successes / trials if trials else 0.0
    if share <= chance:
        return 1.0
    failures = (1 - share) * math.log((1 - share) / (1 - chance)) if share < 1 else 0.0
    return math.exp(-trials * (share * math.log(share / chance) + failures))
