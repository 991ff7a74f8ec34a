"""How often each interval accepts an effect that is not there, and how often it finds one that is.

    python benchmarks/intervals.py [--trials 10000] [--salt 0] [WORD ...]

It prints the table of docs/intervals.md, or the rows that hold every WORD. It exits with 1 if the default is over its
limit in a design. An interval accepts if its lower bound is above the design's true value under no effect.
"""

import argparse
import math
import sys
import zlib

import numpy as np
from interval_designs import GROUPS, Design, Table
from scipy.special import stdtrit

from troth.auditors.statistics.figures import mean_of
from troth.auditors.statistics.margins import RangeAndSkewMethod
from troth.auditors.statistics.ranges import Span
from troth.auditors.statistics.sampling import Items, Scores
from troth.auditors.statistics.version_1 import Method1

METHODS = [method(("seeds", "items")) for method in (RangeAndSkewMethod, Method1)]


def plain_t(table: Table) -> float:
    """Over seeds, or over items if there is one seed."""
    means = table.mean(axis=1) if len(table) > 1 else table[0]
    return float(table.mean() + stdtrit(len(means) - 1, 0.025) * math.sqrt(np.var(means, ddof=1) / len(means)))


def accept_rates(design: Design, has_effect: bool, trials: int, salt: int) -> list[float]:
    """For the default, that of Troth 0.1 and the plain t interval, on the same tables."""
    rng = np.random.default_rng([zlib.crc32(design.name.encode()), design.seeds, design.items, has_effect, salt])
    items = Items("", np.array(design.labels or range(design.items)), design.labels is not None)
    accepts = np.zeros(len(METHODS) + 1)
    for _ in range(trials):
        table = design.draw(rng, has_effect)
        figure = mean_of(Scores(table, items, Span(*design.bounds)))
        lows = [*(figure.bounds(0.025, method).low for method in METHODS), plain_t(table)]
        accepts += np.array(lows) > design.null + 1e-12
    return list(accepts / trials)


def shown(rates: list[float], digits: int) -> str:
    default, *others = (f"{100 * rate:.{digits}f}" for rate in rates)
    return " / ".join([f"**{default}**", *others])


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the false accepts and the power of three intervals.")
    parser.add_argument("--trials", type=int, default=10_000, help="with no effect; power gets a fifth as many")
    parser.add_argument("--salt", type=int, default=0, help="tune a method on any but 0")
    parser.add_argument("words", nargs="*")
    given = parser.parse_args()
    print("| Scores; what the effect varies by | Seeds x items | False accepts, % | Power, % |\n|---|--:|---|---|")
    is_over = False
    for title, (limit, designs) in GROUPS.items():
        print(f"| **{title}** | | | |")
        for design in (each for each in designs if all(word in f"{title} {each.name}" for word in given.words)):
            false = accept_rates(design, False, given.trials, given.salt)
            found = accept_rates(design, True, max(given.trials // 5, 1), given.salt)
            is_over |= limit is not None and false[0] > limit
            size = f"{design.seeds} x {design.items:,}"
            print(f"| {design.name} | {size} | {shown(false, 1)} | {shown(found, 0)} |", flush=True)
    return int(is_over)


if __name__ == "__main__":
    sys.exit(main())
