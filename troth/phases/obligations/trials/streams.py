"""Streams that attack each field of an obligation: a pure function of the contract and a seed.

An audit generates them again, so they are part of the record's format: old records fail if they change.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from troth.phases.obligations.monitor.diagnosis import boundaries
from troth.phases.obligations.spec import ANSWER, EventSpec, ObligationTerms, Selector
from troth.phases.obligations.trials.chance import Chance, wave
from troth.records.quantities import SECOND
from troth.systems.values import same_by_value

Row = dict[str, Any]
Timed = list[tuple[int, Row]]

_MOST_DISTRACTORS = 600
_DELAY_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9, 1, 1.1, 1.5, 2, 4)
_EPISODE_DELAYS = (0.01, 0.1, 1, 10, 100, 1000, 10_000)  # in periods
_PERIODS_IN_SPAN = 16
_WORDS = ("amber", "birch", "cedar", "delta", "ember")
_SENTENCES = ("Close valve B.", "close valve B", "  Close  valve B. ", 'Say "très bien"', "007", "Then wait. " * 30)


@dataclass(frozen=True)
class EventStream:
    obligation: str
    attack: str
    rows: tuple[Row, ...]
    """Events, and questions: rows whose event is "answer", with no value yet. `t` is in seconds."""
    delay: int | None = None
    """For the delay attack, the nanoseconds from the first update to the question."""


def questions_in(rows: Sequence[Row]) -> int:
    return sum(row["event"] == ANSWER for row in rows)


def generate_streams(contract: ObligationTerms, seed: int, longest: int | None = None) -> list[EventStream]:
    longest = longest or contract.longest
    return [stream for name in contract.obligations for stream in _Attacks(contract, name, seed, longest).streams()]


class _Attacks:
    def __init__(self, contract: ObligationTerms, name: str, seed: int, longest: int) -> None:
        self.contract, self.name, self.longest = contract, name, longest
        self.obligation = obligation = contract.obligations[name]
        self.chance = Chance(f"{seed} {name}")
        duration = obligation.duration
        self.period = contract.period(obligation) or (max(duration // _PERIODS_IN_SPAN, 1) if duration else SECOND)
        self.span = duration or _PERIODS_IN_SPAN * self.period
        self.step = max(min(self.period, self.span // 32), 1)
        """Close enough that the few updates of one attack share a window."""
        # Times are handed over as floats, whose digits must name them exactly.
        self.tick = 10 ** max(len(str(max(self.span * 10, self.period * longest * 2))) - 14, 0)

    def streams(self) -> Iterator[EventStream]:
        for _ in range(self.contract.repeats):
            for delay in self._delays():
                yield self._stream("delay", self._delayed(delay), delay)
            for attack, make in (("order", self._orders), ("update", self._refused), ("reset", self._resets)):
                yield from (self._stream(attack, rows) for rows in make())
            yield from (self._stream(place, rows) for place, rows in self._placed())
            yield from (self._stream(attack, rows) for attack, rows in self._renewed())
        phase = self.chance.random()
        for attack, period in (("steady", self.period), ("faster", self.period // 10), ("slower", self.period * 4)):
            yield self._stream(attack, self._sampled(self._regular(period), phase))
        yield self._stream("gaps", self._sampled(self._irregular(), phase))
        yield self._stream("deadline", self._long_run())

    def _stream(self, attack: str, rows: Timed, delay: int | None = None) -> EventStream:
        in_order = sorted(rows, key=lambda timed: timed[0])
        stamped = tuple({"t": t // self.tick * self.tick / SECOND, **self._legal(row)} for t, row in in_order)
        return EventStream(self.name, attack, stamped, delay)

    def _legal(self, row: Row) -> Row:
        """Where obligations share an event and list their own modes, each must get one of its own."""
        for each in self.contract.obligations.values():
            modes = each.fidelity.categories
            is_kept = modes and each.update.picks(row) and not each.is_reset_by(row)
            if is_kept and not any(same_by_value(row["value"], mode) for mode in modes):
                row = row | {"value": self.chance.choice(modes)}
        return row

    def _described(self, event: str) -> EventSpec:
        return self.contract.events.get(event) or EventSpec()

    def _range(self, event: str) -> tuple[float, float] | None:
        """As described, or else wide enough for a wrong window to show through the tolerance."""
        if (described := self._described(event)).range or described.values:
            return described.range
        widths = [
            1000
            * each.fidelity.tolerance
            * (1 if each.fidelity.kind == "mean" else (each.duration or self.span) / SECOND)
            for each in self.contract.obligations.values()
            if each.update.event == event and each.fidelity.is_numeric
        ]
        return (max(widths), 2 * max(widths)) if widths else None

    def _choices(self, event: str) -> Sequence[Any]:
        own_first = (self.obligation, *self.contract.obligations.values())
        fed = [each.fidelity for each in own_first if each.update.event == event]
        if listed := self._described(event).values or next((each.categories for each in fed if each.categories), ()):
            return listed
        return _SENTENCES if any(each.kind == "verbatim" for each in fed) else _WORDS if fed else ()

    def _event(self, selector: Selector, level: float | None = None) -> Row:
        """An event that `selector` picks. `level`, from 0 to 1, is its place in the range."""
        row: Row = {"event": selector.event}
        if span := self._range(selector.event):
            # Rounded, since a model reads every digit.
            value = span[0] + (span[1] - span[0]) * (self.chance.random() if level is None else level)
            row["value"] = round(value, 5 - Decimal(span[1] - span[0]).adjusted())
        elif choices := self._choices(selector.event):
            row["value"] = self.chance.choice(choices)
        for other in self.contract.selectors:
            if other.event == selector.event:
                row |= {field: wanted for field, wanted in other.conditions.items() if field not in row}
        row |= {field: self.chance.choice(values) for field, values in self._described(selector.event).fields.items()}
        return row | selector.conditions

    def _update(self, level: float | None = None) -> Row:
        """An update that stays. Where a reset is the same event, one that reset too would leave nothing to recall."""
        update, reset = self.obligation.update, self.obligation.reset
        row = self._event(update, level)
        if reset and reset.picks(row):
            changes = [change for change in self._near_misses(reset) if update.picks(row | change)]
            return row | self.chance.choice(changes) if changes else row
        return row

    def _distinct(self, count: int) -> list[Row]:
        """Updates whose values differ as far as the choices allow, so that a mix-up changes the answer."""
        update = self.obligation.update
        rows = [self._update() for _ in range(count)]
        if not self._range(update.event) and "value" not in update.conditions:
            choices = self._choices(update.event)
            choices = [
                choice for choice in choices if not self.obligation.is_reset_by(rows[0] | {"value": choice})
            ] or choices
            shuffled = self.chance.sample(choices, len(choices))
            return [row | {"value": shuffled[index % len(shuffled)]} for index, row in enumerate(rows)]
        return rows

    def _near_misses(self, selector: Selector) -> Iterator[Row]:
        """For each condition, what to change in an event so that it fails that one alone."""
        for field, wanted in selector.conditions.items():
            known: Sequence[Any] | None = self._described(selector.event).fields.get(field)
            if field == "value":
                known = self._range(selector.event) or self._choices(selector.event)
            made_up = (
                not wanted if isinstance(wanted, bool) else wanted + 1 if isinstance(wanted, int | float) else None
            )
            others = [value for value in known or () if not same_by_value(value, wanted)]
            yield from ({field: other} for other in others or [f"not {wanted}" if made_up is None else made_up])

    def _question(self) -> Row:
        return {"event": ANSWER, "obligation": self.name}

    def _in_turn(self, rows: Sequence[Row], step: int | None = None) -> Timed:
        """With a question before the first and after each."""
        timed = [(0, self._question())]
        for index, row in enumerate(rows, 1):
            t = index * (self.step if step is None else step)
            timed += [(t, row), (t, self._question())]
        return timed

    def _other_updates(self) -> list[Selector]:
        updates = [each.update.event for each in self.contract.obligations.values()]
        relevant = {self.obligation.update.event, *(reset.event for reset in boundaries(self.contract))}
        return [
            Selector(event=event) for event in dict.fromkeys([*updates, *self.contract.events]) if event not in relevant
        ]

    def _distractors(self, end: int) -> Timed:
        timed: Timed = []
        most = min(_MOST_DISTRACTORS, self.longest)
        for other in self._other_updates():
            period = max(self._described(other.event).period or self.period, end // most, 1)
            timed += [(t, self._event(other)) for t in range(self.chance.below(period), end, period)]
        return timed

    def _delays(self) -> list[int]:
        if self.obligation.duration is None:
            return sorted({round(periods * self.period) for periods in _EPISODE_DELAYS})
        just_inside = self.span - max(self.tick, self.span // 10**6)
        return sorted({just_inside, *(round(share * self.span) for share in _DELAY_SHARES)})

    def _delayed(self, delay: int) -> Timed:
        first, second = self._distinct(2)
        apart = 0 if self.obligation.fidelity.is_latest else min(self.step, delay)
        return [(0, first), (apart, second), *self._distractors(delay), (delay, self._question())]

    def _orders(self) -> Iterator[Timed]:
        rows = self._distinct(6)
        yield self._in_turn(rows)
        yield self._in_turn([*rows[:-2], rows[-1], rows[-2]])
        yield self._in_turn([*self.chance.sample(rows, len(rows)), rows[0], rows[0]])
        yield self._in_turn(rows, step=0)

    def _refused(self) -> Iterator[Timed]:
        for change in self._near_misses(self.obligation.update):
            first, second, third, fourth = self._distinct(4)
            yield self._in_turn([first, second, third | change, fourth])
            yield self._in_turn([first | change, second | change, third])
        for other in self._other_updates():
            yield self._in_turn([*self._distinct(2), self._event(other), self._event(other)])

    def _renewed(self) -> Iterator[tuple[str, Timed]]:
        """The same value again is a new update, with a window of its own. A refused one prolongs nothing."""
        if self.obligation.duration is None:
            return
        row, half = self._update(), self.span // 2
        asked = [(t, self._question()) for t in (self.span, self.span + half // 2, self.span + half)]
        yield "order", [(0, row), (half, row), *asked]
        for change in self._near_misses(self.obligation.update):
            yield "update", [(0, row), (half, row | change), *asked]

    def _resets(self) -> Iterator[Timed]:
        """Its own reset must clear it, and nothing else may."""
        cuts = [self._event(boundary) for boundary in boundaries(self.contract)]
        if reset := self.obligation.reset:
            cuts += [self._event(reset) | change for change in self._near_misses(reset)]
        for cut in cuts:
            rows = self._distinct(7)
            yield self._in_turn([*rows[:3], cut, *rows[3:5], cut, *rows[5:]])
            yield self._in_turn([*rows[:2], cut, rows[2]], step=0)

    def _placed(self) -> Iterator[tuple[str, Timed]]:
        """The same filler and the same question, with only the place of the decisive updates changed."""
        decisive = self._distinct(1 if self.obligation.fidelity.is_latest else 2)
        update, duration = self.obligation.update, self.obligation.duration
        kinds: list[tuple[Selector, Row]] = [(update, change) for change in self._near_misses(update)]
        kinds += [(other, {}) for other in self._other_updates()]
        if self.contract.tests_model and not kinds:  # code need not expect an event that the contract does not name
            kinds = [(Selector(event=f"unrelated to {update.event}"), {"value": word}) for word in _WORDS]
        if not kinds:
            return
        # At the described rates, or a system that is sized for them would be failed for a flood.
        periods = [self._described(selector.event).period or self.period for selector, _ in kinds]
        count, step = min(self.longest, _MOST_DISTRACTORS), min(periods)
        if duration:
            count = min(count, max(duration // step, 2))
            step = min(step, duration // (count + 3))
        chosen = [self.chance.weighted(kinds, [1 / period for period in periods]) for _ in range(count)]
        filler = [self._event(selector) | change for selector, change in chosen]
        for place, at in (("early", 0), ("middle", count // 2), ("late", count)):
            rows = [*filler[:at], *decisive, *filler[at:], self._question()]
            yield place, [(index * step, row) for index, row in enumerate(rows)]

    def _regular(self, period: int) -> range:
        return range(0, 3 * self.span, max(period, 3 * self.span // self.longest, 1))

    def _irregular(self) -> list[int]:
        """Jittered, with a third of the samples lost, one short silence and one longer than the window."""
        times = self._regular(min(self.period, self.span // 8))
        kept = [t + self.chance.below(times.step) for t in times if self.chance.random() < 2 / 3]
        return [t + (self.span // 2) * (t > self.span) + (self.span * 3 // 2) * (t > 2 * self.span) for t in kept]

    def _sampled(self, times: Sequence[int], phase: float) -> Timed:
        """One physical process at whatever times are given: a drift and a swell, read with noise."""
        timed: Timed = []
        for t in times:
            level = 0.25 + 0.1 * t / self.span + 0.2 * wave(phase + 0.48 * t / self.span)
            timed.append((t, self._update(level + 0.08 * (self.chance.random() - 0.5))))
        end = max(times, default=0)
        asked = [*self.chance.sample(times, min(len(times), 8)), *(end * part // 12 for part in range(13))]
        asked += [end + self.span // 2, end + 2 * self.span]
        return [*timed, *self._distractors(end), *((t, self._question()) for t in asked)]

    def _long_run(self) -> Timed:
        """A system that reads back through its history is at its slowest here."""
        times = range(0, self.longest * self.period, self.period)
        return [*((t, self._update()) for t in times), (times[-1], self._question())]


def as_log(rows: Sequence[Row]) -> str:
    """JSON Lines that `troth monitor` reads."""
    return "".join(json.dumps(row) + "\n" for row in rows)
