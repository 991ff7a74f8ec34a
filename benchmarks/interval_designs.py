"""Simulated studies whose true effect is known, for intervals.py."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Table = NDArray[np.float64]
Draw = Callable[[np.random.Generator, tuple[int, int], bool], Table]

# The standard deviations of the effect: between seeds, between items, and of one score.
SOURCES = {
    "noise": (0, 0, 1),
    "seeds": (0.4, 0, 1),
    "items": (0, 0.7, 1),
    "both": (0.2, 0.7, 1),
    "identical seeds": (0, 1, 0),
}
UNBOUNDED = (-math.inf, math.inf)
_RANGES = {"normal": UNBOUNDED, "accuracy 0.9": (0, 1), "paired": (-1, 1), "rare changes": (-1, 1)}


@dataclass(frozen=True)
class Crossed:
    """A normal effect for each seed, item and score. Pass or fail comes from a threshold on their sum."""

    seeds: int
    items: int
    scores: str
    varies: str
    clusters: int = 0
    unequal: bool = False

    @cached_property
    def labels(self) -> list[int] | None:
        places = (np.arange(self.items) + 0.5) / self.items
        return [int(self.clusters * x) for x in (places**2 if self.unequal else places)] if self.clusters else None

    @property
    def null(self) -> float:
        return {"accuracy 0.9": 0.9, "rare changes": -0.03}.get(self.scores, 0)

    @property
    def bounds(self) -> tuple[float, float]:
        return _RANGES[self.scores]

    @cached_property
    def standard_error(self) -> float:
        by_seed, by_item, noise = SOURCES[self.varies]
        item_share = float(np.sum((np.bincount(self.labels or range(self.items)) / self.items) ** 2))
        return math.sqrt(by_seed**2 / self.seeds + by_item**2 * item_share + noise**2 / (self.seeds * self.items))

    def draw(self, rng: np.random.Generator, has_effect: bool) -> Table:
        by_seed, by_item, noise = SOURCES[self.varies]
        shape, items = (self.seeds, self.items), rng.normal(size=self.items)
        shared = by_seed * rng.normal(size=(self.seeds, 1)) + by_item * (items[self.labels] if self.labels else items)
        change = shared + noise * rng.normal(size=shape) + 4 * self.standard_error * has_effect
        standard = change / math.hypot(by_seed, by_item, noise)
        if self.scores == "accuracy 0.9":
            return (standard > ndtri(0.1)).astype(float)
        if self.scores == "rare changes":
            return (standard > ndtri(0.98)).astype(float) - (standard < ndtri(0.05))
        if self.scores == "paired":
            ability = rng.normal(size=self.items) + noise * rng.normal(size=shape)
            return (ability + change / 2 > 0).astype(float) - (ability - change / 2 > 0)
        return change

    @property
    def name(self) -> str:
        clusters = f", {self.clusters}{' unequal' * self.unequal} clusters" if self.clusters else ""
        return f"{self.scores}; {self.varies}{clusters}"


@dataclass(frozen=True)
class Shaped:
    """Scores of a particular shape. `null` is their true mean without the effect."""

    seeds: int
    items: int
    name: str
    table: Draw
    null: float = 0
    bounds: tuple[float, float] = UNBOUNDED
    labels: list[int] | None = None

    def draw(self, rng: np.random.Generator, has_effect: bool) -> Table:
        return self.table(rng, (self.seeds, self.items), has_effect)


def judge(seeds: int, items: int, zeros: float, cluster: int = 1) -> Shaped:
    """Near 0.95, but for items or whole clusters that score 0. With the effect, a tenth as many do."""

    def table(rng: np.random.Generator, shape: tuple[int, int], has_effect: bool) -> Table:
        failed = np.repeat(rng.random(items // cluster) < zeros / (10 if has_effect else 1), cluster)
        return np.where(failed, 0, rng.beta(38, 2, shape))

    labels = [item // cluster for item in range(items)] if cluster > 1 else None
    name = f"a judge's score, {zeros:.0%} zeros" + (f", {items // cluster} clusters" if labels else "")
    return Shaped(seeds, items, name, table, 0.95 * (1 - zeros), (0, 1), labels)


def collapsing(rng: np.random.Generator, shape: tuple[int, int], has_effect: bool) -> Table:
    steady = 0.05 * rng.normal(size=shape) + (0.05 if has_effect else 0.9 * 0.02 / 0.98)
    return np.where(rng.random(shape[1]) < 0.02 * (not has_effect), -0.9, steady)


def beta(seeds: int, items: int, a: float, b: float) -> Shaped:
    """The effect moves each score up by a share of the room above it, worth four standard errors."""
    mean = a / (a + b)
    share = 4 * math.sqrt(mean * (1 - mean) / (a + b + 1) / items) / (1 - mean)

    def table(rng: np.random.Generator, shape: tuple[int, int], has_effect: bool) -> Table:
        scores = np.tile(rng.beta(a, b, items), (seeds, 1))
        return scores + min(share, 1) * has_effect * (1 - scores)

    return Shaped(seeds, items, f"beta({a:g}, {b:g})", table, mean, (0, 1))


def long_tail(seeds: int, items: int, name: str, noise: float = 0) -> Shaped:
    """Standardised, with the tail on the low side."""
    sigma = 1.5 if "1.5" in name else 1
    mean = 1 if name == "exponential" else math.exp(sigma**2 / 2)
    deviation = 1 if name == "exponential" else mean * math.sqrt(math.expm1(sigma**2))

    def table(rng: np.random.Generator, shape: tuple[int, int], has_effect: bool) -> Table:
        draws = rng.exponential(size=items) if name == "exponential" else rng.lognormal(0, sigma, items)
        return (mean - draws) / deviation + noise * rng.normal(size=shape) + 4 * has_effect / math.sqrt(items)

    return Shaped(seeds, items, name, table)


def few_changes(rng: np.random.Generator, shape: tuple[int, int], has_effect: bool) -> Table:
    won, lost = (0.1, 0.02) if has_effect else (0.06, 0.06)
    return rng.choice([1.0, -1.0, 0.0], shape, p=[won, lost, 1 - won - lost])


def diverging(rng: np.random.Generator, shape: tuple[int, int], has_effect: bool) -> Table:
    """A healthy run gains 0.1, and one that diverges loses 0.4. With the effect, none does."""
    runs = np.where(rng.random((shape[0], 1)) < 0.2 * (not has_effect), -0.4, 0.1)
    return runs + 0.02 * rng.normal(size=runs.shape) + 0.1 * rng.normal(size=shape[1]) + 0.1 * rng.normal(size=shape)


def collapsing_clusters(rng: np.random.Generator, shape: tuple[int, int], has_effect: bool) -> Table:
    lost = np.repeat(rng.random(shape[1] // 10) < 0.05 * (not has_effect), 10)
    return np.where(lost, -1.0, rng.random(shape) < 0.05 / 0.95)


_SIZES = [
    (3, 10, "both"),
    (3, 100, "items"),
    (3, 1000, "seeds"),
    (3, 100, "both"),
    (5, 10, "items"),
    (5, 40, "noise"),
    (5, 100, "both"),
    (5, 100, "seeds"),
    (5, 40, "identical seeds"),
    (10, 10, "seeds"),
    (10, 300, "both"),
]
Design = Crossed | Shaped
# Each group of designs, with the most false accepts that it may have. None where no method could help.
GROUPS: dict[str, tuple[float | None, list[Design]]] = {
    "Pass or fail": (
        0.035,
        [
            Shaped(1, 100, "paired, few changes", few_changes, bounds=(-1, 1)),
            *(Crossed(seeds, items, "paired", varies) for seeds, items, varies in _SIZES),
            Crossed(5, 200, "paired", "both", clusters=20),
            Crossed(3, 60, "paired", "items", clusters=6),
            Crossed(5, 200, "paired", "identical seeds", clusters=20, unequal=True),
            Crossed(3, 50, "accuracy 0.9", "identical seeds"),
            Crossed(5, 100, "accuracy 0.9", "both"),
            Crossed(3, 1000, "accuracy 0.9", "seeds"),
            Crossed(5, 100, "accuracy 0.9", "items", clusters=10),
            Crossed(5, 50, "rare changes", "identical seeds"),
            Crossed(5, 100, "rare changes", "items"),
            Crossed(3, 100, "rare changes", "seeds"),
            Crossed(5, 200, "rare changes", "items", clusters=10),
        ],
    ),
    "Graded, in a known range": (
        0.035,
        [
            judge(1, 50, 0.03),
            judge(1, 200, 0.01),
            judge(3, 200, 0.03, cluster=4),
            Shaped(5, 100, "paired, 2% of items collapse", collapsing, bounds=(-1, 1)),
            beta(1, 50, 5, 2),
            beta(1, 200, 5, 2),
            beta(1, 30, 0.5, 0.1),
        ],
    ),
    "Normal": (
        0.035,
        [
            Crossed(1, 20, "normal", "identical seeds"),
            *(Crossed(seeds, items, "normal", varies) for seeds, items, varies in _SIZES),
            Crossed(5, 100, "normal", "both", clusters=10),
            Crossed(5, 200, "normal", "items", clusters=10, unequal=True),
        ],
    ),
    "Skewed, with no known range": (
        0.05,
        [
            long_tail(1, 20, "exponential"),
            long_tail(1, 200, "exponential"),
            long_tail(1, 100, "lognormal, sigma 1"),
            long_tail(5, 100, "lognormal, sigma 1", noise=0.3),
            long_tail(1, 1000, "lognormal, sigma 1"),
        ],
    ),
    "Beyond any method": (
        None,
        [
            *(Shaped(seeds, 100, "1 run in 5 diverges", diverging) for seeds in (3, 5, 10, 20)),
            Shaped(
                1, 200, "paired; 1 of 20 clusters collapses", collapsing_clusters, 0, (-1, 1), sorted([*range(20)] * 10)
            ),
            long_tail(1, 100, "lognormal, sigma 1.5"),
        ],
    ),
}
