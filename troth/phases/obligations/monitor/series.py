"""The values that an update has admitted, and their reduction by each fidelity.

A position counts admitted values from the log's start, and a window is the positions [start, stop).
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.phases.obligations.monitor.batch import Numerals, Samples, numbers_in
from troth.phases.obligations.monitor.sums import (
    BLOCK,
    Flags,
    Floats,
    Integers,
    Sums,
    block_sums,
    joined,
    point_terms,
    range_terms,
)
from troth.phases.obligations.spec import Fidelity
from troth.records.quantities import SECOND
from troth.systems.values import same, same_as_text, same_by_value, spells_a_number, text_of

_ROUNDING = 4 * np.finfo(float).eps
_SHOWN_ITEMS = 40
_SHOWN_PLACES = 4  # past the tolerance's first digit


class _Column:
    """An array that grows at its end and is cut at its start, in constant time for each item."""

    def __init__(self, dtype: type) -> None:
        self._store: NDArray[Any] = np.empty(0, dtype)
        self._start = self._stop = 0

    @property
    def items(self) -> NDArray[Any]:
        return self._store[self._start : self._stop]

    def extend(self, new: NDArray[Any]) -> None:
        if self._stop + len(new) > len(self._store):
            kept = self.items
            self._store = np.empty((len(kept) + len(new)) * 3 // 2, kept.dtype)
            self._store[: len(kept)] = kept
            self._start, self._stop = 0, len(kept)
        self._store[self._stop : self._stop + len(new)] = new
        self._stop += len(new)

    def cut(self, count: int) -> None:
        self._start += count


class Series(ABC):
    spare = 1
    """Values kept from before the window, to see whether a longer one explains a wrong answer."""

    def __init__(self, fidelity: Fidelity) -> None:
        self.fidelity = fidelity
        self.base = 0
        """The position of the oldest value that is kept."""
        self.times = _Column(np.int64)

    @property
    def end(self) -> int:
        return self.base + len(self.times.items)

    def first_after(self, t: Integers) -> Integers:
        return self.base + np.searchsorted(self.times.items, t, side="right")

    def extend(self, samples: Samples) -> None:
        self.times.extend(samples.t)

    def forget(self, position: int, starts: Iterable[int]) -> None:
        """Drop what lies before `position`. Later windows may still begin at `starts`."""
        self.times.cut(position - self.base)
        self.base = position

    @abstractmethod
    def parse(self, answers: pl.Series) -> NDArray[Any]:
        """Answers in the form that `matches` takes."""

    @abstractmethod
    def matches(self, start: Integers, stop: Integers, answers: NDArray[Any]) -> Flags: ...

    @abstractmethod
    def shown(self, start: Integers, stop: Integers) -> list[str]:
        """The right answers, for messages."""

    def in_doubt(self, start: Integers, stop: Integers, answers: NDArray[Any]) -> Flags:
        """The answers that are right if they are numbers, and wrong if they are text, in a log that does not say."""
        return np.zeros(len(start), bool)


class _Texts(Series):
    def __init__(self, fidelity: Fidelity) -> None:
        super().__init__(fidelity)
        self.values = pl.Series(dtype=pl.String)
        self.numerals = Numerals.TEXT

    def extend(self, samples: Samples) -> None:
        super().extend(samples)
        self.values.append(samples.texts)
        self.numerals = samples.numerals
        if self.values.n_chunks() > 64:
            self.values = self.values.rechunk()

    def forget(self, position: int, starts: Iterable[int]) -> None:
        self.values = self.values.slice(position - self.base)
        super().forget(position, starts)

    def at(self, positions: Integers) -> NDArray[Any]:
        return self.values.gather(positions - self.base).to_numpy()


def _alike(first: NDArray[Any], second: NDArray[Any], compare: Callable[[Any, Any], bool]) -> Flags:
    alike: Flags = np.equal(first, second)
    alike[~alike] = list(map(compare, first[~alike], second[~alike], strict=False))
    return alike


class Latest(_Texts):
    def _latest(self, start: Integers, stop: Integers) -> NDArray[Any]:
        latest = np.full(len(start), None)
        latest[start < stop] = self.at(stop[start < stop] - 1)
        return latest

    def parse(self, answers: pl.Series) -> NDArray[Any]:
        return answers.to_numpy()

    def matches(self, start: Integers, stop: Integers, answers: NDArray[Any]) -> Flags:
        latest = self._latest(start, stop)
        if self.fidelity.kind == "verbatim":
            equal: Flags = np.equal(latest, answers)
            return equal
        # Listed modes say whether they are numbers. Otherwise the log does, if it has types.
        modes = self.fidelity.categories
        is_text = any(map(spells_a_number, modes)) if modes else self.numerals is Numerals.TEXT
        by_value = self.numerals is Numerals.NUMBERS or not is_text
        return _alike(latest, answers, same_by_value if by_value else same_as_text)

    def in_doubt(self, start: Integers, stop: Integers, answers: NDArray[Any]) -> Flags:
        if self.numerals is not Numerals.UNKNOWN or self.fidelity.kind == "verbatim" or self.fidelity.categories:
            return super().in_doubt(start, stop, answers)
        return ~_alike(self._latest(start, stop), answers, lambda *pair: same(*pair) == same_by_value(*pair))

    def shown(self, start: Integers, stop: Integers) -> list[str]:
        return [json.dumps(text, ensure_ascii=False) for text in self._latest(start, stop)]


def list_in(text: str | None) -> list[Any] | None:
    try:
        items = json.loads(text or "")
    except ValueError, RecursionError:
        return None
    return items if isinstance(items, list) else None


def lengths(answers: NDArray[Any]) -> Integers:
    return np.array([-1 if items is None else len(items) for items in answers], np.int64)


class Order(_Texts):
    spare = 20_000

    def parse(self, answers: pl.Series) -> NDArray[Any]:
        return np.fromiter(map(list_in, answers), object, len(answers))

    def matches(self, start: Integers, stop: Integers, answers: NDArray[Any]) -> Flags:
        right: Flags = (lengths(answers) == stop - start) & (start >= self.base)
        counts = (stop - start)[right]
        owner = np.repeat(np.flatnonzero(right), counts)
        positions = np.repeat(stop[right] - counts.cumsum(), counts) + np.arange(len(owner))
        items = [item for items in answers[right] for item in items]
        texts = np.array([item if type(item) is str else text_of(item) for item in items], object)
        values = self.at(positions)
        for index in np.flatnonzero(np.not_equal(values, texts)).tolist():
            # The items of a list have types in any format.
            is_text = type(items[index]) is str and self.numerals is not Numerals.NUMBERS
            if not (same_as_text if is_text else same_by_value)(values[index], texts[index]):
                right[owner[index]] = False
        return right

    def shown(self, start: Integers, stop: Integers) -> list[str]:
        return [
            json.dumps(self.values.slice(first - self.base, min(count, _SHOWN_ITEMS)).to_list(), ensure_ascii=False)
            for first, count in zip(start.tolist(), (stop - start).tolist(), strict=True)
        ]


class Numbers(Series):
    spare = 100_000

    def __init__(self, fidelity: Fidelity) -> None:
        super().__init__(fidelity)
        self.values = _Column(np.float64)
        self._blocks = block_sums(self.times.items, self.values.items)
        self._forgotten: dict[int, Sums] = {}
        """By a start before `base`, the sums from there up to `base`."""

    def extend(self, samples: Samples) -> None:
        super().extend(samples)
        self.values.extend(samples.numbers)

    def forget(self, position: int, starts: Iterable[int]) -> None:
        if (count := (position - self.base) // BLOCK * BLOCK) == 0:
            return
        old = np.array([start for start in set(starts) if start < self.base + count], np.int64)
        sums = self._sums(old, np.full(len(old), self.base + count))
        self._forgotten = {start: sums.take(np.array([index])) for index, start in enumerate(old.tolist())}
        self._blocks = self._blocks.take(np.arange(count // BLOCK, len(self._blocks.t)))
        self.values.cut(count)
        super().forget(self.base + count, starts)

    def _sums(self, start: Integers, stop: Integers) -> Sums:
        """Of windows that are not empty. NaN where the start is forgotten."""
        points = Sums(self.times.items, self.values.items)
        first, last = np.maximum(start - self.base, 0), stop - self.base
        t, value, _ = points.take(last - 1)
        # A long window is the end of one block, whole blocks, and the start of another.
        is_long = last - first > 2 * BLOCK
        left, right = np.where(is_long, -(-first // BLOCK), 0), np.where(is_long, last // BLOCK, 0)
        terms = point_terms(points, first, np.where(is_long, left * BLOCK, last), t, value)
        if is_long.any():
            summed = len(self._blocks.t) * BLOCK
            self._blocks = joined(self._blocks, block_sums(points.t[summed:], points.value[summed:]))
            terms += range_terms(self._blocks, left, right, t, value)
            terms += point_terms(points, right * BLOCK, np.where(is_long, last, 0), t, value)
        terms[:, (start < self.base) & ~np.isin(start, list(self._forgotten))] = np.nan
        for old, sums in self._forgotten.items():
            if len(which := np.flatnonzero(start == old)):
                terms[:, which] += sums.take(np.zeros_like(which)).terms_from(t[which], value[which])
        return Sums(t, value, terms)

    def _figure(self, value: Floats, terms: Floats) -> Floats:
        n, st, sv, stt, stv = terms
        with np.errstate(invalid="ignore", divide="ignore"):
            figure = (
                value + sv / n if self.fidelity.kind == "mean" else SECOND * (stv - st * sv / n) / (stt - st**2 / n)
            )
        return np.asarray(np.where(np.isnan(n), np.inf, figure))

    def reduced(self, start: Integers, stop: Integers) -> Floats:
        """NaN stands for null, and infinity for a window that is forgotten."""
        result = np.full(len(start), np.nan)
        _, value, terms = self._sums(start[start < stop], stop[start < stop])
        assert terms is not None
        result[start < stop] = self._figure(value, terms)
        return result

    def trailing(self, stop: int, most: int) -> Floats:
        """What `reduced` gives for the last 0, 1, ... `most` values before `stop`."""
        span = slice(stop - most - self.base, stop - self.base)
        points = Sums(self.times.items[span][::-1], self.values.items[span][::-1])
        terms = points.terms_from(points.t[:1], points.value[:1])
        return np.append(np.nan, self._figure(points.value[:1], terms.cumsum(axis=1, out=terms)))

    def parse(self, answers: pl.Series) -> Floats:
        """NaN stands for null, and infinity for what is no number."""
        numbers = numbers_in(answers)
        return np.where(np.isnan(numbers) & answers.is_not_null().to_numpy(), np.inf, numbers)

    def is_near(self, right: Floats, answers: Floats, tolerances: float = 1 + 1e-9) -> Flags:
        with np.errstate(invalid="ignore", over="ignore"):
            error = np.abs(answers - right) - _ROUNDING * np.abs(right)
        near: Flags = (error <= tolerances * self.fidelity.tolerance) | (np.isnan(right) & np.isnan(answers))
        return near

    def matches(self, start: Integers, stop: Integers, answers: Floats) -> Flags:
        return self.is_near(self.reduced(start, stop), answers)

    def shown(self, start: Integers, stop: Integers) -> list[str]:
        within = f" (within {self.fidelity.tolerance:g})"
        # An audit compares messages, and the last digits of a sum depend on the order in which numpy adds.
        places = _SHOWN_PLACES - Decimal(str(self.fidelity.tolerance)).adjusted()
        rights = [round(right, places) + 0.0 for right in self.reduced(start, stop).tolist()]
        return ["null" if np.isnan(right) else f"{right:.15g}{within}" for right in rights]


def series_for(fidelity: Fidelity) -> Series:
    return (Numbers if fidelity.is_numeric else Latest if fidelity.is_latest else Order)(fidelity)
