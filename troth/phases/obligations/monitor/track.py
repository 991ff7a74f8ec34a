"""Follow one obligation through a log, a batch at a time."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from troth.phases.obligations.monitor.batch import Batch, among
from troth.phases.obligations.monitor.diagnosis import (
    AskedQuestion,
    Interpretation,
    WrongAnswer,
    misreadings,
    other_windows,
    scan_sizes,
)
from troth.phases.obligations.monitor.rows import MOST_FAULTS
from troth.phases.obligations.monitor.series import Latest, Order, series_for
from troth.phases.obligations.monitor.sums import Integers
from troth.phases.obligations.spec import Obligation, ObligationTerms, Selector
from troth.phases.obligations.wording import label
from troth.systems.values import text_of

MOST_LISTED = 1000
"""Wrong answers, and late ones, that are kept and explained for each obligation. The rest are counted."""
_MOST_SCANNED = 4_000_000  # windows; it ends the list early where each wrong answer has many to try
_DIAGNOSED_AT_ONCE = 250
_MOST_MISREAD_VALUES = 200_000
_SHOWN_CHARACTERS = 120


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


class _Memory:
    """What one update admits, and where in it each reset last fell."""

    def __init__(self, obligation: Obligation, update: Selector | None) -> None:
        self.update, self.duration = update, obligation.duration
        self.series = series_for(obligation.fidelity)
        self.resets: dict[str, Selector] = {}
        self.last_reset: dict[str, int] = {}

    def admit(self, batch: Batch) -> None:
        self.batch, self.before = batch, self.series.end
        samples = batch.samples(self.update, self.series.fidelity.is_numeric)
        self.rows = samples.rows
        self.series.extend(samples)

    def _position(self, rows: Integers) -> Integers:
        return self.before + np.searchsorted(self.rows, rows, side="right")

    def _reset_before(self, reset: Selector, rows: Integers) -> Integers:
        resets = self.batch.rows(reset)
        positions = np.append(self.last_reset.get(label(reset), 0), self._position(resets))
        return np.asarray(positions[np.searchsorted(resets, rows)])

    def windows(self, reading: Interpretation, rows: Integers) -> tuple[Integers, Integers, Integers]:
        """At each row: the last reset, and the window's start and stop."""
        stop = self._position(rows)
        reset = np.max([np.zeros_like(rows), *(self._reset_before(each, rows) for each in reading.resets)], axis=0)
        if reading.duration is None:
            return reset, reset, stop
        expired = self.series.first_after(self.batch.t[rows] - reading.duration)
        return reset, np.maximum(reset, expired), stop

    def move_on(self, reading: Interpretation, is_right: bool) -> None:
        """Forget what no later answer can need."""
        series, after = self.series, np.array([len(self.batch.t)])
        self.last_reset = {name: int(self._reset_before(reset, after)[0]) for name, reset in self.resets.items()}
        needed = series.end
        if self.duration and not isinstance(series, Latest):
            needed = int(series.first_after(self.batch.t[-1:] - self.duration)[0])
        elif isinstance(series, Order):
            needed = max((self.last_reset[label(reset)] for reset in reading.resets), default=0)
        if not is_right:
            needed = max(needed, series.end - _MOST_MISREAD_VALUES)
        reaches_back = is_right or (self.update and not self.duration)
        series.forget(max(needed - series.spare, series.base), (0, *self.last_reset.values()) if reaches_back else ())


class Track:
    def __init__(self, contract: ObligationTerms, name: str) -> None:
        self.name, self.obligation = name, contract.obligations[name]
        self.reading = Interpretation.of(self.obligation)
        self._memories: dict[str, _Memory] = {}
        self._memory = self._memory_for(self.reading)
        self._misread = [(*pair, self._memory_for(pair[1])) for pair in misreadings(contract, self.obligation)]
        self.checked = self.wrong = self.late = self.untimed = self.missing = 0
        self._scanned = 0
        self.wrong_answers: list[WrongAnswer] = []
        self.late_answers: list[tuple[int, int, int]] = []
        """Line, t and latency."""
        self.first_untimed: tuple[int, int] | None = None
        self.doubts: list[tuple[int, str]] = []
        """The line of each answer that the log leaves open, and why."""

    @property
    def admitted(self) -> int:
        return self._memory.series.end

    def _memory_for(self, reading: Interpretation) -> _Memory:
        key = label(reading.update) if reading.update else ""
        memory = self._memories.setdefault(key, _Memory(self.obligation, reading.update))
        memory.resets |= {label(reset): reset for reset in reading.resets}
        return memory

    def _updates(self, batch: Batch) -> Integers:
        """Less those that reset too, whose values no answer holds."""
        update, reset = self.obligation.update, self.obligation.reset
        if reset and reset.event == update.event:
            return np.setdiff1d(batch.rows(update), batch.rows(reset), assume_unique=True)
        return batch.rows(update)

    def faults(self, batch: Batch) -> Iterator[tuple[int, str]]:
        """Updates from which no right answer follows."""
        fidelity = self.obligation.fidelity
        if not (fidelity.is_numeric or fidelity.categories):
            return
        rows = self._updates(batch)
        rows = rows[batch.has_value[rows]]
        if fidelity.categories:
            bad = rows[~among(batch.values.gather(rows), fidelity.categories, batch.numerals)]
            why = (
                f"is not one of {self.name}'s modes. They are {', '.join(map(str, map(text_of, fidelity.categories)))}."
            )
        else:
            bad = rows[~batch.has_number[rows]]
            bad = bad[(batch.values.gather(bad).str.to_lowercase() != "nan").to_numpy()]
            why = (
                f"is no usable number, and {self.name} takes its {fidelity.kind}. Write it as in 1.5, or leave it out."
            )
        for row in bad[:MOST_FAULTS].tolist():
            yield int(batch.lines[row]), f"the value {batch.values[row]!r:.60} {why}"

    def feed(self, batch: Batch) -> None:
        for memory in self._memories.values():
            memory.admit(batch)
        is_sample = batch.has_number if self.obligation.fidelity.is_numeric else batch.has_value
        self.missing += int(np.count_nonzero(~is_sample[self._updates(batch)]))
        if len(rows := batch.answers_to(self.name)):
            self.checked += len(rows)
            self._judge_values(batch, rows)
            self._judge_latencies(batch, rows)
        if len(self.wrong_answers) < self.wrong:
            self._misread, self._memories = [], {self.name: self._memory}
        for memory in self._memories.values():
            memory.move_on(self.reading, is_right=memory is self._memory)

    def _judge_values(self, batch: Batch, rows: Integers) -> None:
        series = self._memory.series
        windows = self._memory.windows(self.reading, rows)
        asked = AskedQuestion(batch.t[rows], *windows, series.parse(batch.values.gather(rows)))
        for index in np.flatnonzero(series.in_doubt(asked.start, asked.stop, asked.answers))[:MOST_FAULTS]:
            (right,) = series.shown(asked.start[[index]], asked.stop[[index]])
            message = (
                f'"{asked.answers[index]}" and {right} are the same as numbers, and differ as text. List the modes of '
                f"{self.name}, in quotes if they are text, or log JSON Lines."
            )
            self.doubts.append((int(batch.lines[rows[index]]), message))
        wrong = np.flatnonzero(~series.matches(asked.start, asked.stop, asked.answers))
        self.wrong += len(wrong)
        wrong = wrong[: MOST_LISTED - len(self.wrong_answers)]
        sizes = scan_sizes(series, asked, self.obligation.duration)[wrong]
        wrong = wrong[self._scanned + sizes.cumsum() <= _MOST_SCANNED]
        self._scanned += int(sizes.sum())
        for first in range(0, len(wrong), _DIAGNOSED_AT_ONCE):
            some = wrong[first : first + _DIAGNOSED_AT_ONCE]
            self.wrong_answers += self._diagnosed(batch, rows[some], AskedQuestion(*(column[some] for column in asked)))

    def _diagnosed(self, batch: Batch, rows: Integers, asked: AskedQuestion) -> Sequence[WrongAnswer]:
        series = self._memory.series
        is_text = self.obligation.fidelity.is_latest
        wrong = []
        for row, expected in zip(rows.tolist(), series.shown(asked.start, asked.stop), strict=True):
            value = batch.values[row]
            given = json.dumps(value, ensure_ascii=False) if is_text or value is None else value
            wrong.append(WrongAnswer(int(batch.lines[row]), int(batch.t[row]), _cut(given), _cut(expected)))
        for cause, reading, memory in self._misread:
            _, start, stop = memory.windows(reading, rows)
            for index in np.flatnonzero(memory.series.matches(start, stop, asked.answers)):
                wrong[index].causes.append(cause)
        for which, cause in other_windows(series, asked, self.obligation.duration):
            wrong[which].causes.append(cause)
        return wrong

    def _judge_latencies(self, batch: Batch, rows: Integers) -> None:
        latency = batch.table["latency"].gather(rows).fill_null(-1).to_numpy()
        untimed, late = rows[latency < 0], np.flatnonzero(latency > self.obligation.latency)
        if len(untimed) and not self.untimed:
            self.first_untimed = int(batch.lines[untimed[0]]), int(batch.t[untimed[0]])
        self.untimed += len(untimed)
        self.late += len(late)
        for index in late[: MOST_LISTED - len(self.late_answers)]:
            self.late_answers.append((int(batch.lines[rows[index]]), int(batch.t[rows[index]]), int(latency[index])))
