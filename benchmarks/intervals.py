"""How often each interval accepts an effect that is not there, and how often it finds one that is.

    python benchmarks/intervals.py [--trials 10000]

It prints the tables of docs/intervals.md, and exits 1 if the default accepts over 3.5% of the time in a design that
it is meant to cover. An interval accepts when its lower bound is above the design's true value under no effect.
"""

import argparse
import math
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from troth.auditors.statistics.table_interval import interval

Table = NDArray[np.float64]

LIMIT = 0.035
RESAMPLES = 1_000
# The standard deviations of the effect: between seeds, between items, and of one score.
SOURCES = {
    "noise": (0, 0, 1),
    "seeds": (0.4, 0, 1),
    "items": (0, 0.7, 1),
    "both": (0.2, 0.7, 1),
    "identical seeds": (0, 1, 0),
}


@dataclass(frozen=True)
class Design:
    seeds: int
    items: int
    scores: str
    varies: str
    clusters: int = 0
    unequal: bool = False

    @property
    def labels(self) -> list[int] | None:
        if not self.clusters:
            return None
        places = (np.arange(self.items) + 0.5) / self.items
        return [int(self.clusters * place) for place in (places**2 if self.unequal else places)]

    @property
    def null(self) -> float:
        return {"accuracy 0.9": 0.9, "rare changes": -0.03}.get(self.scores, 0)

    @property
    def bounds(self) -> tuple[float, float] | None:
        return {"continuous": None, "skewed": None, "accuracy 0.9": (0, 1)}.get(self.scores, (-1, 1))

    @property
    def standard_error(self) -> float:
        by_seed, by_item, noise = SOURCES[self.varies]
        labels = self.labels or range(self.items)
        item_share = float(np.sum((np.bincount(labels) / self.items) ** 2))
        return math.sqrt(by_seed**2 / self.seeds + by_item**2 * item_share + noise**2 / (self.seeds * self.items))

    def draw(self, rng: np.random.Generator, effect: float, labels: list[int] | None) -> Table:
        """One study's table. Pass or fail comes from a threshold on a normal ability, so its true mean is known."""
        by_seed, by_item, noise = SOURCES[self.varies]
        shape = self.seeds, self.items
        items = rng.exponential(size=self.items) if self.scores == "skewed" else rng.normal(size=self.items)
        items = 1 - items if self.scores == "skewed" else items
        shared = by_seed * rng.normal(size=(self.seeds, 1)) + by_item * (items[labels] if labels else items)
        change = shared + noise * rng.normal(size=shape) + effect
        standard = change / math.hypot(by_seed, by_item, noise)
        if self.scores == "accuracy 0.9":
            return (standard > ndtri(0.1)).astype(float)
        if self.scores == "rare changes":
            return (standard > ndtri(0.98)).astype(float) - (standard < ndtri(0.05))
        if self.scores == "binary":
            ability = rng.normal(size=self.items) + noise * rng.normal(size=shape)
            return (ability + change / 2 > 0).astype(float) - (ability - change / 2 > 0)
        return change

    def __str__(self) -> str:
        clusters = f"{self.clusters}{' unequal' * self.unequal}" if self.clusters else ""
        return f"{self.seeds} | {self.items:,} | {clusters} | {self.scores} | {self.varies}"


SIZES = [
    (3, 10, "both"),
    (3, 100, "items"),
    (3, 1000, "seeds"),
    (3, 100, "both"),
    (5, 10, "items"),
    (5, 40, "noise"),
    (5, 100, "items"),
    (5, 100, "both"),
    (5, 100, "seeds"),
    (5, 1000, "both"),
    (5, 40, "identical seeds"),
    (10, 10, "seeds"),
    (10, 300, "both"),
]
DESIGNS = [
    *(Design(seeds, items, scores, varies) for scores in ("continuous", "binary") for seeds, items, varies in SIZES),
    Design(5, 100, "continuous", "both", clusters=10),
    Design(5, 200, "binary", "both", clusters=20),
    Design(3, 60, "binary", "items", clusters=6),
    Design(5, 200, "continuous", "items", clusters=10, unequal=True),
    Design(5, 200, "binary", "identical seeds", clusters=20, unequal=True),
    Design(3, 50, "accuracy 0.9", "identical seeds"),
    Design(5, 100, "accuracy 0.9", "both"),
    Design(5, 50, "rare changes", "identical seeds"),
    Design(5, 100, "rare changes", "items"),
]
# Known weak spots, shown so that the limits of the method have figures too.
WEAK_SPOTS = [
    Design(5, 20, "skewed", "identical seeds"),
    Design(5, 200, "skewed", "identical seeds"),
    Design(3, 1000, "accuracy 0.9", "seeds"),
    Design(5, 100, "accuracy 0.9", "items", clusters=10),
    Design(3, 100, "rare changes", "seeds"),
    Design(5, 200, "rare changes", "items", clusters=10),
]


def _mean_variance(means: Table) -> float:
    return float(np.var(means, ddof=1)) / len(means)


def seeds_t(table: Table) -> float:
    return float(table.mean() + stdtrit(len(table) - 1, 0.025) * math.sqrt(_mean_variance(table.mean(axis=1))))


def summed_variances(table: Table, labels: list[int] | None) -> float:
    """The variance of the seed means plus that of the item or cluster means, at Satterthwaite's freedom."""
    by_item = table.mean(axis=0)
    by_item = np.bincount(labels, by_item) / np.bincount(labels) if labels else by_item
    parts = [(_mean_variance(means), len(means) - 1) for means in (table.mean(axis=1), by_item)]
    total = sum(variance for variance, _ in parts)
    if total < 1e-24:
        return float(table.mean())
    freedom = total**2 / sum(variance**2 / count for variance, count in parts)
    return float(table.mean() + stdtrit(freedom, 0.025) * math.sqrt(total))


def accept_rates(design: Design, effect: float, trials: int) -> list[float]:
    """For the default, summed variances, the seeds-only t and the bootstrap over seeds, on the same tables."""
    rng = np.random.default_rng([zlib.crc32(str(design).encode()), effect > 0])
    labels = design.labels
    resamples = rng.multinomial(design.seeds, [1 / design.seeds] * design.seeds, RESAMPLES) / design.seeds
    methods: list[Callable[[Table], float]] = [
        lambda table: interval(table, clusters=labels, bounds=design.bounds).low,
        lambda table: summed_variances(table, labels),
        seeds_t,
        lambda table: float(np.sort(resamples @ table.mean(axis=1))[RESAMPLES // 40]),
    ]
    accepts = np.zeros(len(methods))
    for _ in range(trials):
        table = design.draw(rng, effect, labels)
        accepts += [method(table) > design.null + 1e-12 for method in methods]
    return list(accepts / trials)


def report(designs: list[Design], trials: int) -> float:
    """Print a table, and return the default's highest rate of false accepts."""
    print("| Seeds | Items | Clusters | Scores | Effect varies by | False accepts, % | Power, % |")
    print("|--:|--:|--:|---|---|---|---|")
    worst = 0.0
    for design in designs:
        false = accept_rates(design, 0, trials)
        found = accept_rates(design, 4 * design.standard_error, trials // 10)
        worst = max(worst, false[0])
        cells = [
            " / ".join([f"**{100 * rates[0]:.{digits}f}**", *(f"{100 * rate:.{digits}f}" for rate in rates[1:])])
            for rates, digits in ((false, 1), (found, 0))
        ]
        print(f"| {design} | {cells[0]} | {cells[1]} |", flush=True)
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the false accepts and the power of four intervals.")
    parser.add_argument("--trials", type=int, default=10_000, help="with no effect; power gets a tenth as many")
    trials = max(parser.parse_args().trials, 10)
    print("Each cell: **default** / summed variances / seeds-only t / bootstrap over seeds.\n")
    worst = report(DESIGNS, trials)
    print(f"\nThe default's worst of {len(DESIGNS)} designs: {worst:.2%}. Weak spots:\n")
    report(WEAK_SPOTS, trials)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
