"""`troth.interval`: the default interval of contracts, for one table."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from troth.auditors.statistics.evidence import LARGEST, numbered
from troth.auditors.statistics.figures import UNKNOWN, mean_of
from troth.auditors.statistics.margins import RangeAndSkewMethod
from troth.auditors.statistics.ranges import Span
from troth.auditors.statistics.sampling import Array, Items, Scores
from troth.auditors.statistics.wording import describe
from troth.errors import Finding, UsageError
from troth.records.analysis import IntervalSpec


@dataclass(frozen=True)
class Interval:
    """A mean and its bounds, which are infinite where the table cannot give any."""

    mean: float
    low: float
    high: float
    method: str
    """What the interval rests on, in words."""


class TableError(UsageError, ValueError):
    def __init__(self, message: str) -> None:
        super().__init__(Finding("interval", message))


def interval(
    table: ArrayLike,
    *,
    level: float = 0.95,
    over: str | Sequence[str] = ("seeds", "items"),
    clusters: Sequence[Hashable] | None = None,
    bounds: tuple[float, float] | None = None,
) -> Interval:
    """The mean of a table, with a two-sided interval that covers new seeds and new items.

    Args:
        table: scores, seeds x items. Subtract two tables to compare conditions. A flat list is one seed's items,
            and a single column is one number for each seed.
        level: the interval's coverage.
        over: "seeds", "items" or both: what the claim should extend to.
        clusters: a label for each item. Items with the same label are not taken as independent.
        bounds: the least and greatest score possible. Without it, a table that is constant between -1 and 1, or
            holds only -1, 0 and 1, is taken to have that range.
    """
    values = _checked(table)
    spec = _spec(level, over)
    count = values.shape[1]
    if clusters is not None and len(clusters) != count:
        raise TableError(f"clusters has {len(clusters)} labels for {count} items. Give one for each column.")
    items = Items("", np.arange(count) if clusters is None else numbered(clusters)[1], clusters is not None)
    scores = Scores(values, items, Span())
    scores = replace(scores, span=_assumed(scores) if bounds is None else _given(scores, bounds))
    if count == 1 and np.ptp(values) > scores.rounding:
        scores = replace(scores, items=None)
    figure = mean_of(scores)
    found = figure.bounds(spec.tail, RangeAndSkewMethod(spec.over))
    found = found.within(scores.span) if found.is_known else UNKNOWN
    return Interval(min(max(figure.value, found.low), found.high), found.low, found.high, describe(found, spec))


def _checked(table: ArrayLike) -> Array:
    try:
        raw = np.asarray(table)
        if raw.dtype.kind not in "biufO" or np.ma.is_masked(table):
            raise TypeError
        values = np.ascontiguousarray(raw, dtype=np.float64)
    except TypeError, ValueError, OverflowError:
        raise TableError("table must hold real numbers, in rows of equal length: one row for each seed.") from None
    if raw.ndim not in (1, 2):
        raise TableError(f"table has shape {raw.shape}. Give seeds x items.")
    if not values.size:
        raise TableError(f"table has shape {raw.shape}, so it is empty. Give at least one score.")
    values = np.atleast_2d(values)
    if len(bad := np.argwhere(~(np.abs(values) <= LARGEST))):
        seed, item = bad[0]
        raise TableError(f"table[{seed}][{item}] is {values[seed, item]}. Give finite scores, under {LARGEST:g}.")
    return values


def _spec(level: float, over: str | Sequence[str]) -> IntervalSpec:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise TableError(f"level is {level!r}. Give a share between 0 and 1, such as 0.95.")
    axes = [over] if isinstance(over, str) else list(over) if isinstance(over, Iterable) else []
    if axes not in (["seeds"], ["items"], ["seeds", "items"], ["items", "seeds"]):
        raise TableError(f'over is {over!r}. Give "seeds", "items" or both.')
    return IntervalSpec(level=float(level), over=axes)


def _assumed(scores: Scores) -> Span:
    values, rounding = scores.values, scores.rounding
    is_flat = max(np.ptp(values.mean(axis=0)), np.ptp(values.mean(axis=1))) <= rounding
    is_coarse = is_flat or np.all(np.abs(values - np.round(values)) <= rounding)
    return Span(-1, 1) if is_coarse and np.max(np.abs(values)) <= 1 + rounding else Span()


def _given(scores: Scores, bounds: tuple[float, float]) -> Span:
    try:
        low, high = map(float, bounds)
    except TypeError, ValueError:
        low = high = math.nan
    if not low < high:
        raise TableError(f"bounds is {bounds!r}. Give (least, greatest), such as (0, 1).")
    least, greatest = scores.values.min(), scores.values.max()
    if least < low - scores.rounding or greatest > high + scores.rounding:
        raise TableError(f"the scores run from {least:g} to {greatest:g}, outside bounds {bounds!r}. Widen them.")
    return Span(low, high)
