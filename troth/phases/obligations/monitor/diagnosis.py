"""Name the field behind a wrong answer: the one that, ignored or changed, makes the answer right."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from troth.errors import counted
from troth.phases.obligations.monitor.series import Numbers, Order, Series, lengths
from troth.phases.obligations.monitor.sums import Integers
from troth.phases.obligations.spec import Obligation, ObligationTerms, Selector
from troth.phases.obligations.wording import label
from troth.records.quantities import SECOND, time_text


class Cause(NamedTuple):
    code: str
    why: str
    rank: int = 0
    """Between causes that explain as many answers, the lower rank is the plainer."""
    is_guess: bool = False
    """It may fit one answer by chance, so it counts only where it fits most of them."""


UNEXPLAINED = Cause("fidelity", "No other duration, update or reset explains it.")
_SHORTER = Cause("duration", "It fits a shorter window.", 3)
_LONGER = Cause("duration", "It fits a longer window.", 3)

_SAMPLE_COUNTS = np.array([*range(1, 11), 16, 20, 32, 50, 64, 100, 128, 200, 256, 500, 512, 1000, 1024, 2048, 4096])
_NEAR_EDGE = np.array([-2, -1, 1, 2])
_SHARES = (0.001, 0.01, 1 / 60, 0.05, 0.1, 0.2, 0.25, 0.3, 1 / 3, 0.4, 0.5, 0.6, 2 / 3, 0.7, 0.75, 0.8, 0.9, 0.95)
_ROUND_TIMES = [
    count * unit
    for unit in (SECOND // 1000, SECOND // 10, SECOND, 60 * SECOND, 3600 * SECOND)
    for count in (*range(1, 11), 12, 15, 20, 30, 45, 50)
]
_NO_CHANCE = 1e-7  # of the tolerance
_GUESS_SHARE = 0.8
_GUESS_ANSWERS = 3


@dataclass(frozen=True)
class Interpretation:
    """What an answer depends on. An update of None admits every event."""

    update: Selector | None
    resets: tuple[Selector, ...]
    duration: int | None

    @classmethod
    def of(cls, obligation: Obligation) -> Interpretation:
        return cls(obligation.update, (obligation.reset,) if obligation.reset else (), obligation.duration)


@dataclass
class WrongAnswer:
    line: int
    t: int
    given: str
    expected: str
    causes: list[Cause] = field(default_factory=list)


def boundaries(contract: ObligationTerms) -> list[Selector]:
    """Events that a system could take for a reset: any obligation's, and those described with no values."""
    found = [each.reset for each in contract.obligations.values() if each.reset]
    updates = {each.update.event for each in contract.obligations.values()}
    bare = [name for name, event in contract.events.items() if not (event.values or event.range)]
    found += [Selector(event=name) for name in (*(reset.event for reset in found), *bare) if name not in updates]
    return list({label(selector): selector for selector in found}.values())


def misreadings(contract: ObligationTerms, obligation: Obligation) -> Iterator[tuple[Cause, Interpretation]]:
    right, update = Interpretation.of(obligation), obligation.update
    wanted = update.conditions
    for ignored in dict.fromkeys([*((name,) for name in wanted), *([tuple(wanted)] if wanted else [])]):
        rest = Selector(event=update.event, conditions={name: wanted[name] for name in wanted if name not in ignored})
        yield Cause("update", f"It fits if `{'`, `'.join(ignored)}` is ignored."), replace(right, update=rest)
    for name, value in wanted.items():
        if isinstance(value, bool):
            flipped = Selector(event=update.event, conditions=wanted | {name: not value})
            yield (
                Cause("update", f"It fits if `{name}` is read backwards.", 4, is_guess=True),
                replace(right, update=flipped),
            )
    yield Cause("update", "It fits if every event updates it.", 2), replace(right, update=None)
    if obligation.reset:
        yield Cause("reset", f"It fits if {label(obligation.reset)} is ignored."), replace(right, resets=())
    for other in boundaries(contract):
        if other != obligation.reset:
            yield (
                Cause("reset", f"It fits if {label(other)} resets it.", 1),
                replace(right, resets=(*right.resets, other)),
            )
    if obligation.duration:
        yield Cause("duration", "It fits if nothing expires."), replace(right, duration=None)


class AskedQuestion(NamedTuple):
    """Answers, with the window that each was due from and the position of the last reset before it."""

    t: Integers
    reset: Integers
    start: Integers
    stop: Integers
    answers: NDArray[Any]


def other_windows(series: Series, asked: AskedQuestion, duration: int | None) -> Iterator[tuple[int, Cause]]:
    """For each answer, by its index, the windows of another length that explain it."""
    if isinstance(series, Numbers):
        yield from _exact_windows(series, asked, duration)
        yield from _guessed_windows(series, asked, duration)
        return
    if isinstance(series, Order):
        counts = lengths(asked.answers)
    else:
        counts = np.array([answer is not None for answer in asked.answers], np.int64)
    start = asked.stop - counts
    possible = np.flatnonzero((counts >= 0) & (start >= np.maximum(asked.reset, asked.start - series.spare)))
    for index in possible[series.matches(start[possible], asked.stop[possible], asked.answers[possible])]:
        yield index, _SHORTER if start[index] > asked.start[index] else _LONGER


def scan_sizes(series: Series, asked: AskedQuestion, duration: int | None) -> Integers:
    """For each answer, how many windows are tried one by one."""
    if not isinstance(series, Numbers):
        return np.zeros_like(asked.stop)
    furthest: Integers = asked.stop - asked.reset
    if duration:
        furthest = np.minimum(furthest, 10 * (asked.stop - asked.start) + 256)
    return np.minimum(furthest, series.spare)


def _exact_windows(series: Numbers, asked: AskedQuestion, duration: int | None) -> Iterator[tuple[int, Cause]]:
    """Among so many windows, one is within the tolerance of almost anything. Only an exact fit counts."""
    for index, most in enumerate(scan_sizes(series, asked, duration).tolist()):
        fits = series.is_near(series.trailing(asked.stop[index], most), asked.answers[index], _NO_CHANCE)
        if fits.any():
            yield index, _SHORTER if fits.argmax() < asked.stop[index] - asked.start[index] else _LONGER


def _guessed_windows(series: Numbers, asked: AskedQuestion, duration: int | None) -> Iterator[tuple[int, Cause]]:
    scaled = (
        [round(duration * ratio) for share in _SHARES for ratio in (share, 2 - share, 1 / share)] if duration else []
    )
    spans = sorted({span for span in (*_ROUND_TIMES, *scaled) if span < min(100 * (duration or span), 2**61)})
    guesses = [
        *(f"a window of {time_text(span)}" for span in spans),
        *(f"the last {counted(count, 'sample')}" for count in _SAMPLE_COUNTS.tolist()),
        *(f"a window whose edge is off by {counted(abs(shift), 'sample')}" for shift in _NEAR_EDGE.tolist()),
    ]
    causes = [Cause("duration", f"It fits {guess}.", 3, is_guess=True) for guess in guesses]
    stop, right = asked.stop[:, None], asked.start[:, None]
    by_time = series.first_after(asked.t[:, None] - np.array(spans))
    start = np.hstack([by_time, stop - _SAMPLE_COUNTS, right + _NEAR_EDGE]).clip(asked.reset[:, None], stop)
    # Only what is kept however the log is chunked, so that the name never depends on that.
    answer, guess = np.nonzero((start != right) & (start > (right if duration else stop) - series.spare))
    fits = series.matches(start[answer, guess], asked.stop[answer], asked.answers[answer])
    yield from ((index, causes[which]) for index, which in zip(answer[fits], guess[fits], strict=True))


def likeliest_causes(wrong: Sequence[WrongAnswer], any_right: bool) -> list[Cause]:
    """For each answer, of the causes that explain it, the one that explains most of the others."""
    support = Counter(cause for answer in wrong for cause in set(answer.causes))
    enough = max(_GUESS_SHARE * len(wrong), _GUESS_ANSWERS if any_right else 0)
    return [
        min(
            (cause for cause in answer.causes if not cause.is_guess or support[cause] >= enough),
            key=lambda cause: (-support[cause], cause.rank, cause.is_guess),
            default=UNEXPLAINED,
        )
        for answer in wrong
    ]
