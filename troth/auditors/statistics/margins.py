"""The interval of `seeds_and_items/2`. docs/intervals.md gives the reasons, and the error rates that were measured."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from troth.auditors.statistics.range_bounds import beta_margin, gaffke_margin, tango_margin, unseen_share
from troth.auditors.statistics.sampling import (
    Array,
    Basis,
    Block,
    Components,
    IntervalMethod,
    Items,
    Margins,
    Part,
    Sampling,
    Scores,
)

_BELOW, _ABOVE = 0, 1
# A sample that has missed a long tail also shows too little skew, so the textbook correction is multiplied.
_SKEW_WEIGHT = 2
_FEWEST_FOR_SKEW = 8
# Near one end of the range, the shares of seeds or clusters trail off towards the other. A few of them cannot show it.
_LOPSIDED_WEIGHT = 0.55


class RangeAndSkewMethod(IntervalMethod):
    def margins(self, sampling: Sampling, tail: float) -> Margins:
        scored = [block for block in sampling.blocks if block.items]
        if not scored:
            return _over_seeds(sampling, tail)
        if "items" not in self.over and len(scored[0].table) > 1:
            # Seeds that happen to agree must not give a wider interval than seeds of which one did worse.
            below, above, _ = _over_seeds(sampling, tail)
            least = self.margins(Sampling(_as_one_seed(sampling.weights)), tail)
            return Margins(max(below, least.below), max(above, least.above), frozenset([Basis.SEEDS]))
        with_seeds = self.counts_seeds(sampling)

        def counted(components: Components) -> Components:
            return components if with_seeds else components._replace(seeds=Part())

        def margin(side: int) -> float:
            alone = [_margin(block, counted(block.components), side, tail) for block in scored]
            if len(sampling.blocks) == 1:
                return alone[0]
            plain = [half_width(counted(block.components), tail) for block in scored]
            more = (max(wide * wide - narrow * narrow, 0) for wide, narrow in zip(alone, plain, strict=True))
            return math.sqrt(half_width(counted(sampling.components), tail) ** 2 + sum(more))

        seeds = [Basis.SEEDS] if with_seeds and sampling.seeds_vary else []
        return Margins(margin(_BELOW), margin(_ABOVE), frozenset([*seeds, *(block.basis for block in scored)]))


def _over_seeds(sampling: Sampling, tail: float) -> Margins:
    if not sampling.seeds_vary:
        return Margins(0, 0, frozenset())
    effects = np.sum([block.seed_effects for block in sampling.blocks], axis=0)
    below, above = (_skewed(sampling.components.seeds, sign * effects, tail) for sign in (1, -1))
    return Margins(below, above, frozenset([Basis.SEEDS]))


def _as_one_seed(weights: Mapping[Scores, float]) -> dict[Scores, float]:
    """The tables as though each seed had answered items of its own."""
    copies: dict[Items, Items] = {}
    flat = {}
    for scores, weight in weights.items():
        if items := scores.items:
            seeds = len(scores.values)
            copies.setdefault(
                items, replace(items, clusters=np.add.outer(range(seeds), seeds * items.clusters).ravel())
            )
            flat[replace(scores, values=scores.values.reshape(1, -1), items=copies[items])] = weight
    return flat


def half_width(components: Components, tail: float) -> float:
    """Midway between a t quantile for each part, which is too wide for few seeds, and one for both, too narrow."""
    seeds, items, _ = components
    apart = math.sqrt(components.reach(tail))
    if not (seeds.variance and items.variance):
        return apart
    share = seeds.variance / (seeds.variance + items.variance)
    together = Part(components.variance, 1 / (share**2 / seeds.freedom + (1 - share) ** 2 / items.freedom))
    return min(apart, (apart + math.sqrt(together.reach(tail))) / 2)


def _margin(block: Block, components: Components, side: int, tail: float) -> float:
    """The margin that one block's mean would have by itself."""
    assert block.items
    room, plain = block.rooms[side], half_width(components, tail)
    if block.needs_exact_bound:
        return max(plain, room * unseen_share(block.items.effective, tail))
    if not room:
        return 0
    if math.isfinite(room) and (_is_paired(block) or all(scores.is_pass_fail for scores, _ in block.terms)):
        return _pass_fail_margin(block, components, side, tail)
    effects = block.item_effects if side == _BELOW else -block.item_effects
    by_item = _skewed(components.items, effects * block.items.factors, tail)
    if math.isfinite(room):
        shares = block.items.groups[2]
        by_range = gaffke_margin(effects * shares * len(shares), room, tail)
        by_item = (
            max(by_range, by_item, room * unseen_share(block.items.effective, tail))
            if block.items.clustered
            else by_range
        )
    if not components.seeds.variance:
        return by_item
    return math.sqrt(max(plain**2 + by_item**2 - components.items.reach(tail), by_item**2))


def _skewed(part: Part, deviations: Array, tail: float) -> float:
    """A t interval's margin below the mean, with a Cornish-Fisher term if the draws trail off downwards."""
    if not part.variance:
        return 0
    quantile, size = math.sqrt(Part(1, part.freedom).reach(tail)), float(np.max(np.abs(deviations)))
    if len(deviations) >= _FEWEST_FOR_SKEW and size:
        scaled = deviations / size
        skew_of_mean = -float(np.sum(scaled * scaled * scaled)) / float(np.sum(scaled * scaled)) ** 1.5
        quantile += _SKEW_WEIGHT * max(skew_of_mean, 0) * (2 * Part(1).reach(tail) + 1) / 6
    return quantile * math.sqrt(part.variance)


def _inflated(components: Components, factor: float, items: Items) -> Components:
    """With more variance between seeds and between clusters, beyond what the noise gives them."""

    def more(part: Part) -> Part:
        return part._replace(variance=part.variance + (factor - 1) * max(part.variance - components.noise, 0))

    seeds, by_item, noise = components
    return Components(more(seeds), more(by_item) if items.clustered else by_item, noise)


def _is_paired(block: Block) -> bool:
    """Whether each score is a win, a tie or a loss, as in the difference of two pass-or-fail tables."""
    step = block.span.high
    return block.span.low == -step and bool(np.all((block.table == 0) | (np.abs(block.table) == step)))


def _pass_fail_margin(block: Block, components: Components, side: int, tail: float) -> float:
    assert block.items
    room, size = block.rooms[side], len(block.items.clusters)
    if block.is_proportion and not _is_paired(block):
        components = _inflated(components, 1 + _LOPSIDED_WEIGHT * max(2 * room / sum(block.rooms) - 1, 0), block.items)
    count = min(block.cell_variance / components.variance + 1, block.cells) if components.variance else block.cells

    def discount(squared_margin: float) -> float:
        """Korn and Graubard's, for a variance that rests on few seeds or clusters."""
        return min(Part(components.variance, size - 1).reach(tail) / squared_margin, 1) if squared_margin else 1

    # Where seeds agree item by item, more seeds say nothing about the items that were not drawn.
    least = room * block.steady_share * unseen_share(size, tail)
    plain, is_one_sample = half_width(components, tail), len(block.table) == 1 and not block.items.clustered
    width = block.seen.high - block.span.low if side == _BELOW else block.span.high - block.seen.low
    if _is_paired(block):
        unit = block.span.high
        shares = [float(np.mean(block.table == end)) for end in (unit, -unit)]
        won, lost = shares if side == _BELOW else shares[::-1]
        # Without ties to smooth them, the counts move in steps that a normal curve fits too loosely.
        step = (won + lost) * block.steady_share / size
        return max(least, plain, unit * tango_margin(won, lost, count * discount(plain**2), step, tail))
    if block.is_proportion:
        count *= discount(components.reach(tail))
    by_range = beta_margin(room, width, block.cell_variance, count, tail)
    return by_range if is_one_sample and block.is_proportion else max(least, plain, by_range)
