"""How far a weighted sum of table means may lie from the truth, when seeds and items are both samples.

docs/intervals.md derives the method. In its symbols, `Part.variance` is V_s for seeds and V_i for items, and
`Components.noise` is V_r: the share of both that comes from the same seed-by-item noise.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from troth.auditors.statistics.ranges import Span, weighted
from troth.records.analysis import Axis

Array = NDArray[np.float64]


class Basis(Enum):
    """What an interval rests on."""

    SEEDS = "seeds"
    ITEMS = "items"
    CLUSTERS = "clusters of items"
    EXACT = "an exact bound"


@dataclass(frozen=True, eq=False)
class Items:
    """The items that a table covers. Tables on the same items share one of these."""

    data: str
    clusters: NDArray[np.intp]
    """For each item, the number of its cluster in the whole data set. Without clusters, its own number."""
    clustered: bool = False

    @cached_property
    def groups(self) -> tuple[NDArray[np.intp], NDArray[np.intp], Array]:
        """The clusters that occur, each item's place among them, and each cluster's share of the items."""
        present, places, sizes = np.unique(self.clusters, return_inverse=True, return_counts=True)
        return present, places, sizes / len(self.clusters)

    @property
    def effective(self) -> float:
        """The number of equal clusters that would tell as much."""
        return float(1 / np.sum(self.groups[2] ** 2))

    @cached_property
    def factors(self) -> Array:
        """Weights for cluster deviations, whose squares then sum to the variance even if a cluster moves as one."""
        shares = self.groups[2]
        return shares / np.sqrt(1 - 2 * shares + 1 / self.effective) if len(shares) > 1 else np.zeros(1)


@dataclass(frozen=True, eq=False)
class Scores:
    """A table, seeds x items, or seeds x 1 where `items` is None."""

    values: Array
    items: Items | None
    span: Span
    sample: int = 0
    """Tables of different samples are taken as independent, though they may share seeds and items."""

    @cached_property
    def rounding(self) -> float:
        """The largest difference between scores that is put down to floating point."""
        width = self.span.high - self.span.low
        size = max(float(np.max(np.abs(self.values))), min(width, 1) if math.isfinite(width) else 0)
        return max(min(1e-6 * size, 1e-4), 1e-12 * size, 1e-12)

    @cached_property
    def is_pass_fail(self) -> bool:
        """Whether every score is at an end of the range."""
        return bool(np.all((self.values == self.span.low) | (self.values == self.span.high)))


class Part(NamedTuple):
    """The variance that one source adds to a mean."""

    variance: float = 0
    freedom: float = math.inf

    def reach(self, tail: float) -> float:
        """The square of a t interval's half-width."""
        return float(stdtrit(self.freedom, tail)) ** 2 * self.variance if self.variance else 0


def _pooled(parts: Sequence[Part], variance: float | None = None) -> Part:
    """Independent parts as one, at Satterthwaite's degrees of freedom."""
    total = math.fsum(part.variance for part in parts)
    if not total:
        return Part()
    freedom = 1 / math.fsum((part.variance / total) ** 2 / part.freedom for part in parts)
    return Part(total if variance is None else variance, freedom)


def _seed_part(means: Array) -> Part:
    return Part(float(np.var(means, ddof=1)) / len(means), len(means) - 1) if len(means) > 1 else Part()


class Components(NamedTuple):
    seeds: Part
    items: Part
    noise: float

    def reach(self, tail: float) -> float:
        """The squared half-width over seeds and items, with the noise that both hold counted once."""
        seeds, items = self.seeds.reach(tail), self.items.reach(tail)
        return seeds + items - min(seeds, items, Part(self.noise).reach(tail))

    @property
    def variance(self) -> float:
        return self.seeds.variance + self.items.variance - min(self.seeds.variance, self.items.variance, self.noise)


class Margins(NamedTuple):
    below: float
    above: float
    basis: frozenset[Basis]


class Block:
    """The weighted sum of the tables that share their items and their sample."""

    def __init__(self, terms: Sequence[tuple[Scores, float]]) -> None:
        self.items, self.sample = terms[0][0].items, terms[0][0].sample
        self.terms = terms
        table: Array = sum((weight * scores.values for scores, weight in terms[1:]), terms[0][1] * terms[0][0].values)
        self.rounding = sum(abs(weight) * scores.rounding for scores, weight in terms)
        self.span = weighted((weight, scores.span) for scores, weight in terms)
        self.mean = float(table.mean())
        centred = table - self.mean
        self.seed_effects: Array = centred.mean(axis=1)
        self.seeds_vary = bool(np.ptp(self.seed_effects) > self.rounding)
        self.components = Components(_seed_part(self.seed_effects), Part(), 0)
        self.items_vary = False
        if self.items:
            self._measure_items(centred, self.items)
            self.cells, self.cell_variance = table.size, float(np.mean(centred**2))
        self.table = table

    @cached_property
    def seen(self) -> Span:
        return Span(float(self.table.min()), float(self.table.max()))

    @cached_property
    def steady_share(self) -> float:
        """Of the items on which all seeds agree."""
        return float(np.mean(np.ptp(self.table, axis=0) <= self.rounding))

    @cached_property
    def is_proportion(self) -> bool:
        return bool(np.all((self.table == self.span.low) | (self.table == self.span.high)))

    @property
    def rooms(self) -> tuple[float, float]:
        """From the mean to each end of the range."""
        return max(self.mean - self.span.low, 0), max(self.span.high - self.mean, 0)

    @property
    def basis(self) -> Basis:
        clustered = self.items and self.items.clustered
        return Basis.EXACT if self.needs_exact_bound else Basis.CLUSTERS if clustered else Basis.ITEMS

    def _measure_items(self, centred: Array, items: Items) -> None:
        present, places, shares = items.groups
        factors, freedom = items.factors, max(items.effective - 1, 1)
        if items.clustered:
            totals = [np.bincount(places, row, len(present)) for row in centred]
            centred = np.array(totals) / (shares * len(places))
        effects = centred.mean(axis=0)
        self.item_effects: Array = effects
        self.deviations: Array = factors * effects
        self.items_vary = bool(np.ptp(effects) > self.rounding)
        seeds = len(centred)
        residuals = (centred - effects - self.seed_effects[:, None]) * factors
        noise = float(np.sum(residuals**2)) / (seeds * (seeds - 1)) if seeds > 1 else 0
        self.components = Components(self.components.seeds, Part(float(np.sum(self.deviations**2)), freedom), noise)

    @property
    def needs_exact_bound(self) -> bool:
        """Whether the scores show nothing of how another item might differ."""
        return bool(self.items and (len(self.items.groups[0]) == 1 or not (self.seeds_vary or self.items_vary)))


class Sampling:
    """The sampling error of a weighted sum of table means."""

    def __init__(self, weights: Mapping[Scores, float]) -> None:
        self.weights = weights
        grouped: dict[tuple[Items | None, int], list[tuple[Scores, float]]] = defaultdict(list)
        for scores, weight in weights.items():
            grouped[scores.items, scores.sample].append((scores, weight))
        self.blocks = [Block(terms) for terms in grouped.values()]
        samples = [
            [block for block in self.blocks if block.sample == sample]
            for sample in sorted({block.sample for block in self.blocks})
        ]
        effects = [np.sum([block.seed_effects for block in blocks], axis=0) for blocks in samples]
        self.seeds_vary = any(
            np.ptp(means) > sum(block.rounding for block in blocks)
            for means, blocks in zip(effects, samples, strict=True)
        )
        self.components = Components(
            _pooled([_seed_part(means) for means in effects]),
            _pooled([block.components.items for block in self.blocks], _item_variance(self.blocks)),
            math.fsum(block.components.noise for block in self.blocks),
        )


@dataclass(frozen=True)
class IntervalMethod(ABC):
    over: Sequence[Axis]
    """What the claim extends to."""

    @abstractmethod
    def margins(self, sampling: Sampling, tail: float) -> Margins:
        """How far the truth may lie below and above. Both are zero where nothing was sampled that varies."""

    def counts_seeds(self, sampling: Sampling) -> bool:
        return "seeds" in self.over or not all(block.items_vary for block in sampling.blocks)


def _item_variance(blocks: Iterable[Block]) -> float:
    """Slices of one data set can share items or clusters, so their deviations are added before they are squared."""
    by_data: dict[tuple[str, int], list[tuple[NDArray[np.intp], Array]]] = defaultdict(list)
    for block in blocks:
        if block.items:
            by_data[block.items.data, block.sample].append((block.items.groups[0], block.deviations))
    totals = (
        np.bincount(np.concatenate([numbers for numbers, _ in parts]), np.concatenate([values for _, values in parts]))
        for parts in by_data.values()
    )
    return math.fsum(float(np.sum(total**2)) for total in totals)
