"""Summaries of a table other than its mean."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from troth.auditors.statistics import standard_metrics
from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import failure
from troth.auditors.statistics.figures import UNKNOWN, Bounds, Figure, Linear, mean_of
from troth.auditors.statistics.ranges import Span
from troth.auditors.statistics.rank_correlation import RankCorrelation, spearman
from troth.auditors.statistics.sampling import Array, Basis, IntervalMethod, Items, Sampling, Scores
from troth.records.expressions import Apply


def summary_value(evaluator: Evaluator, node: Apply) -> float | None:
    if node.op == "spearman":
        numbers = np.array([evaluator.known(arg) for arg in node.args])
        return spearman(*np.split(numbers, 2))
    values = evaluator.cells(node.args[0])
    match node.op:
        case "quantile":
            return float(np.quantile(values, evaluator.known(node.args[1])))
        case "iqm":
            return interquartile_mean(values)
        case "sd":
            return float(np.std(values, ddof=1)) if values.size > 1 else None
        case "least" | "greatest":
            return float(values.min() if node.op == "least" else values.max())
    # With no wrong answer, or no right one, there is nothing to rank. That is no failure of the evidence.
    if node.op == "auroc" and not np.ptp(evaluator.cells(node.args[1]), axis=1).all():
        return None
    figure = evaluator.figure(node)
    assert isinstance(figure, Linear | CalibrationError)
    return figure.value


def summary_figure(evaluator: Evaluator, node: Apply) -> Figure:
    match node.op:
        case "quantile":
            return Quantile(evaluator.scores(node.args[0]), evaluator.known(node.args[1]))
        case "iqm":
            return interquartile_figure(evaluator.scores(node.args[0]))
        case "ece":
            return calibration_error(evaluator, node)
        case "auroc":
            return standard_metrics.auroc(evaluator, node)
        case "token_loss":
            return standard_metrics.token_loss(evaluator, node)
        case "spearman":
            positions, members = node.args[: len(node.args) // 2], node.args[len(node.args) // 2 :]
            return RankCorrelation(
                np.array(list(map(evaluator.known, positions))), list(map(evaluator.figure, members))
            )
    return standard_metrics.by_class(evaluator, node)


class Quantile(Figure):
    """Its interval holds the scores at which the share of lower scores could be the quantile's."""

    def __init__(self, scores: Scores, share: float) -> None:
        if scores.items is None:
            # The seeds are the only draws, and an order statistic needs their number.
            scores = Scores(scores.values.T, Items("", np.arange(scores.values.size)), scores.span)
            self.has_items = False
        else:
            self.has_items = True
        self.scores, self.share = scores, share
        self._shares: dict[int, tuple[float, Sampling]] = {}

    @cached_property
    def _levels(self) -> Array:
        return np.unique(self.scores.values)

    def _share_below(self, place: int, tail: float, method: IntervalMethod) -> Bounds:
        """The interval for the share of scores under the `place`th distinct score."""
        if place not in self._shares:
            limit = self._levels[place] if place < len(self._levels) else math.inf
            below = mean_of(Scores((self.scores.values < limit).astype(float), self.scores.items, Span(0, 1)))
            self._shares[place] = below.value, below.sampling
        value, sampling = self._shares[place]
        down, up, basis = method.margins(sampling, tail)
        return Bounds(value - down, value + up, basis)

    def bounds(self, tail: float, method: IntervalMethod) -> Bounds:
        levels, places = self._levels, range(len(self._levels))
        is_flat = levels[-1] - levels[0] <= self.scores.rounding
        if is_flat and not self.has_items:
            return UNKNOWN
        first = bisect_left(places, True, key=lambda at: self._share_below(at, tail, method).high >= self.share) - 1
        last = bisect_left(places, True, key=lambda at: self._share_below(at + 1, tail, method).low > self.share)
        ends = [self.scores.span.low, *levels, self.scores.span.high]
        low, high = float(ends[first + 1]), float(ends[last + 1])
        if high - low <= self.scores.rounding:
            # Tied scores pin the quantile to one value. Reach to their neighbours rather than claim certainty.
            low = float(ends[np.searchsorted(levels, low - self.scores.rounding)])
            high = float(ends[np.searchsorted(levels, high + self.scores.rounding, "right") + 1])
        basis = self._share_below(min(max(last, 1), len(levels)), tail, method).basis
        return Bounds(low, high, basis if self.has_items else frozenset([Basis.SEEDS]))


def interquartile_mean(values: Array) -> float:
    ordered = np.sort(values, axis=None)
    cut = len(ordered) // 4
    return float(ordered[cut : len(ordered) - cut].mean())


def interquartile_figure(scores: Scores, keeps_range: bool = False) -> Linear:
    """The interquartile mean moves with the mean of the winsorised scores, over the share that is kept."""
    size = scores.values.size
    draws = scores.items.effective if scores.items else size
    # The quartiles are uncertain too. Where scores tie, a quartile could jump to the next value, so allow for more.
    has_ties = 2 * len(np.unique(scores.values)) <= draws
    cut = max(0.25 - (2 * math.sqrt(0.25 * 0.75 / draws) if has_ties else 1 / draws), 0)
    low, high = np.quantile(scores.values, [cut, 1 - cut])
    span = scores.span if keeps_range or high - low <= scores.rounding else Span(float(low), float(high))
    winsorised = replace(scores, values=np.clip(scores.values, low, high), span=span)
    return Linear(interquartile_mean(scores.values), {winsorised: size / (size - 2 * (size // 4))})


def calibration_error(evaluator: Evaluator, node: Apply) -> CalibrationError:
    confidence, scores = evaluator.cells(node.args[0]), evaluator.scores(node.args[1])
    for arg, values in zip(node.args, (confidence, scores.values), strict=False):
        if values.min() < 0 or values.max() > 1:
            raise failure(f"{arg} goes outside 0 to 1, so its calibration error has no meaning.", str(node))
    return CalibrationError(confidence, scores, int(evaluator.known(node.args[2])))


@dataclass(frozen=True, eq=False)
class CalibrationError(Figure):
    """The mean gap between confidence and score over equal-width bins."""

    confidence: Array
    scores: Scores
    bins: int
    pools_seeds: bool = False
    """If so, one seed's overconfidence can cancel another's underconfidence."""

    @property
    def value(self) -> float:
        return self.signed.value

    @property
    def _groups(self) -> list[slice]:
        """The seeds that share their bins."""
        seeds = range(len(self.confidence))
        return [slice(None)] if self.pools_seeds else [slice(seed, seed + 1) for seed in seeds]

    @cached_property
    def _gaps(self) -> tuple[Array, Array]:
        """Each score's gap, and its bin. A confidence on an edge belongs to the bin above."""
        places = np.minimum(np.floor(self.confidence * self.bins + 1e-9), self.bins - 1)
        return self.scores.values - self.confidence, places

    @cached_property
    def signed(self) -> Linear:
        gaps, places = self._gaps
        numbers = places.astype(np.intp)
        for count, seeds in enumerate(self._groups):
            numbers[seeds] += count * self.bins
        signs = np.where(np.bincount(numbers.ravel(), gaps.ravel()) < 0, -1, 1)
        return mean_of(Scores(gaps * signs[numbers], self.scores.items, Span(-1, 1)))

    @cached_property
    def _bias(self) -> float:
        """Noise alone gives each bin a gap, of this expected size in all."""
        gaps, places = self._gaps
        tables = (
            Scores(gaps[seeds] * (places[seeds] == place), self.scores.items, Span())
            for seeds in self._groups
            for place in np.unique(places[seeds])
        )
        errors = sum(math.sqrt(Sampling({table: 1}).components.variance) for table in tables)
        return math.sqrt(2 / math.pi) * errors / len(self._groups)

    def bounds(self, tail: float, method: IntervalMethod) -> Bounds:
        found = self.signed.bounds(tail, method)
        return found._replace(low=found.low - self._bias)
