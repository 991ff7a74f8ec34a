"""The interval of `seeds_and_items/2`. docs/intervals.md gives the reasons, and the error rates that were measured."""

import math
from collections.abc import Mapping, Sequence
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
            return self._on_these_items(sampling, tail)
        with_seeds = self.counts_seeds(sampling)

        def margin(side: int) -> float:
            def counted(components: Components, blocks: Sequence[Block]) -> Components:
                seeds = _with_skew(components.seeds, _seed_effects(blocks, side), tail) if with_seeds else Part()
                return components._replace(seeds=seeds)

            parts = [counted(block.components, [block]) for block in scored]
            alone = [_margin(block, part, side, tail) for block, part in zip(scored, parts, strict=True)]
            if len(sampling.blocks) == 1:
                return alone[0]
            more = (max(wide**2 - half_width(part, tail) ** 2, 0) for wide, part in zip(alone, parts, strict=True))
            return math.sqrt(half_width(counted(sampling.components, sampling.blocks), tail) ** 2 + sum(more))

        seeds = [Basis.SEEDS] if with_seeds and sampling.seeds_vary else []
        return Margins(margin(_BELOW), margin(_ABOVE), frozenset([*seeds, *(block.basis for block in scored)]))

    def _on_these_items(self, sampling: Sampling, tail: float) -> Margins:
        """Two floors hold whether or not the seeds agree, so that agreeing never costs them a verdict."""
        by_seed, as_draws = _over_seeds(sampling, tail), self.margins(Sampling(_as_one_seed(sampling.weights)), tail)
        unseen = [(block.rooms, unseen_share(block.items.effective, tail)) for block in sampling.blocks if block.items]

        def margin(side: int) -> float:
            # A handful of items must not pass for evidence by being repeated under many seeds.
            by_range = math.hypot(*(share * rooms[side] for rooms, share in unseen if math.isfinite(rooms[side])))
            return max(by_seed[:2][side], as_draws[:2][side], by_range)

        return Margins(margin(_BELOW), margin(_ABOVE), frozenset([Basis.SEEDS]))


def _over_seeds(sampling: Sampling, tail: float) -> Margins:
    if not sampling.seeds_vary:
        return Margins(0, 0, frozenset())
    parts = (
        _with_skew(sampling.components.seeds, _seed_effects(sampling.blocks, side), tail) for side in (_BELOW, _ABOVE)
    )
    below, above = (math.sqrt(part.reach(tail)) for part in parts)
    return Margins(below, above, frozenset([Basis.SEEDS]))


def _seed_effects(blocks: Sequence[Block], side: int) -> Array:
    """Turned so that the side in question is below."""
    return np.asarray(np.sum([block.seed_effects for block in blocks], axis=0) * (1 if side == _BELOW else -1))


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
    is_pass_fail = math.isfinite(room) and (_is_paired(block) or all(scores.is_pass_fail for scores, _ in block.terms))
    margin = (_pass_fail_margin if is_pass_fail else _graded_margin)(block, components, side, tail)
    # No scores may get a better bound than perfect ones would.
    width = sum(block.rooms)
    return max(margin, room - width * (1 - unseen_share(block.items.effective, tail))) if width < math.inf else margin


def _graded_margin(block: Block, components: Components, side: int, tail: float) -> float:
    assert block.items
    room, plain = block.rooms[side], half_width(components, tail)
    effects = block.item_effects if side == _BELOW else -block.item_effects
    by_item = math.sqrt(_with_skew(components.items, effects * block.items.factors, tail).reach(tail))
    if math.isfinite(room):
        shares = block.items.groups[2]
        by_range = gaffke_margin(effects * shares * len(shares), room, tail)
        least = room * unseen_share(block.items.effective, tail)
        by_item = max(by_range, least, by_item if block.items.clustered else 0)
    if not components.seeds.variance:
        return by_item
    return math.sqrt(max(plain**2 + by_item**2 - components.items.reach(tail), by_item**2))


def _with_skew(part: Part, deviations: Array, tail: float) -> Part:
    """With the variance at which a t interval would include a Cornish-Fisher term, if the draws trail off downwards."""
    quantile, size = math.sqrt(Part(1, part.freedom).reach(tail)), float(np.max(np.abs(deviations)))
    if len(deviations) < _FEWEST_FOR_SKEW or not size or tail >= 0.5:
        return part
    scaled = deviations / size
    skew_of_mean = -float(np.sum(scaled * scaled * scaled)) / float(np.sum(scaled * scaled)) ** 1.5
    term = _SKEW_WEIGHT * max(skew_of_mean, 0) * (2 * Part(1).reach(tail) + 1) / 6
    return part._replace(variance=part.variance * (1 + term / quantile) ** 2)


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
    # Where seeds agree item by item, more seeds say nothing about the items that were not drawn.
    least = room * block.steady_share * unseen_share(size, tail)
    # For one sample, the bounds below need no t interval beside them, and then rise with every better score.
    is_one_sample = block.steady_share == 1 and not block.items.clustered
    plain = half_width(components, tail)

    def discounted(squared_margin: float) -> float:
        """Korn and Graubard's count, for a variance that rests on few seeds or clusters."""
        return count * min(Part(components.variance, size - 1).reach(tail) / squared_margin, 1) if plain else count

    if _is_paired(block):
        by_range = _paired_margin(block, side, discounted(plain**2), tail)
        return max(least, by_range, 0 if is_one_sample else plain)
    width = block.seen.high - block.span.low if side == _BELOW else block.span.high - block.seen.low
    count = discounted(components.reach(tail)) if block.is_proportion else count
    by_range = beta_margin(room, width, block.cell_variance, count, tail)
    return by_range if is_one_sample and block.is_proportion else max(least, plain, by_range)


def _paired_margin(block: Block, side: int, count: float, tail: float) -> float:
    """Tango's, or Clopper and Pearson's for the wins or the losses alone, if that is wider."""
    unit = block.span.high
    shares = [float(np.mean(block.table == end)) for end in (unit, -unit)]
    won, lost = shares if side == _BELOW else shares[::-1]
    # With few ties to smooth them, the counts move in steps that a normal curve fits too loosely.
    step = (won + lost + (won + lost) ** 4 / 3) * block.steady_share / block.table.shape[1]
    alone = (beta_margin(share, 1, share * (1 - share), count, tail) for share in (won, 1 - lost) if share)
    return unit * max([tango_margin(won, lost, count, step, tail), *alone])
