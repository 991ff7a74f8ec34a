"""One chunk of a log, and the rows in it that each selector picks."""

from enum import Enum, auto
from functools import cached_property

import numpy as np
import polars as pl

from troth.phases.obligations.monitor.rows import UNTYPED
from troth.phases.obligations.monitor.sums import Flags, Floats, Integers
from troth.phases.obligations.spec import ANSWER, Selector
from troth.systems.values import same, same_by_value

_LARGEST_NUMBER = 1e150  # so that no sum overflows


class Numerals(Enum):
    """What it means if two values spell one number in two ways, as 3.1 and 3.10 do."""

    TEXT = auto()
    """They are two texts, since the log's numbers come in one spelling."""
    UNKNOWN = auto()
    """The log has no types."""
    NUMBERS = auto()
    """They are the same."""


def numbers_in(texts: pl.Series) -> Floats:
    """NaN where there is no number."""
    return texts.cast(pl.Float64, strict=False).to_numpy()


def among(texts: pl.Series, wanted: tuple[object, ...], numerals: Numerals) -> Flags:
    matches = same_by_value if numerals is Numerals.NUMBERS else same
    spellings = [text for text in texts.unique() if any(matches(text, value) for value in wanted)]
    found = texts.eq_missing(spellings[0]) if len(spellings) == 1 else texts.is_in(spellings).fill_null(False)
    return found.to_numpy()


class Samples:
    """The rows of a batch that an update admits. Obligations with the same update share them."""

    def __init__(self, batch: Batch, rows: Integers, numeric: bool) -> None:
        self.rows = rows[(batch.has_number if numeric else batch.has_value)[rows]]
        self.t, self.numerals = batch.t[self.rows], batch.numerals
        self.numbers = batch.numbers[self.rows] if numeric else np.empty(0)
        self.texts = pl.Series(dtype=pl.String) if numeric else batch.values.gather(self.rows.astype(np.uint32))


class Batch:
    def __init__(self, table: pl.DataFrame, numerals: Numerals | None = None) -> None:
        self.numerals = numerals or (Numerals.UNKNOWN if UNTYPED in table.columns else Numerals.TEXT)
        self.table = table.rechunk()
        self.t: Integers = self.table["t"].to_numpy()
        self.lines: Integers = self.table["line"].to_numpy()
        self.values = self.table["value"]
        self.has_value: Flags = self.values.is_not_null().to_numpy()
        self._named: dict[str, Integers] = {}
        self._picked: dict[str, Integers] = {}
        self._samples: dict[tuple[str, bool], Samples] = {}
        self.answers = self.named(ANSWER)
        self.asked = self.table["obligation"].gather(self.answers)

    @cached_property
    def numbers(self) -> Floats:
        return numbers_in(self.values)

    @cached_property
    def has_number(self) -> Flags:
        return np.abs(self.numbers) <= _LARGEST_NUMBER

    @cached_property
    def events(self) -> Integers:
        return np.delete(np.arange(len(self.t)), self.answers)

    def named(self, event: str) -> Integers:
        if event not in self._named:
            self._named[event] = np.flatnonzero(self.table["event"].eq_missing(event).to_numpy())
        return self._named[event]

    def rows(self, selector: Selector | None) -> Integers:
        """None picks every event."""
        if selector is None:
            return self.events
        if (key := repr(selector)) not in self._picked:
            rows = self.named(selector.event)
            for field, wanted in selector.conditions.items():
                rows = rows[among(self.table[field].gather(rows.astype(np.uint32)), (wanted,), self.numerals)]
            self._picked[key] = rows
        return self._picked[key]

    def samples(self, selector: Selector | None, numeric: bool) -> Samples:
        if (key := (repr(selector), numeric)) not in self._samples:
            self._samples[key] = Samples(self, self.rows(selector), numeric)
        return self._samples[key]

    def answers_to(self, name: str) -> Integers:
        return self.answers.compress(self.asked.eq_missing(name).to_numpy())
