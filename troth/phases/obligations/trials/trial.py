"""Test a system on streams: judge its replies, name the field that it breaks, and find the smallest proof."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from troth.errors import Finding, WorkerError, counted
from troth.phases.obligations.evidence import Tally
from troth.phases.obligations.monitor.batch import Numerals
from troth.phases.obligations.monitor.diagnosis import likeliest_causes
from troth.phases.obligations.monitor.monitor import Breach, Monitor
from troth.phases.obligations.monitor.rows import cells_of, table_of
from troth.phases.obligations.spec import ANSWER, ObligationTerms
from troth.phases.obligations.trials.shrinking import Kept, shrink
from troth.phases.obligations.trials.streams import EventStream, Row, questions_in

Rows = Sequence[Row]
Replies = Sequence[tuple[Any, float]]
"""For each question of a stream, the answer and its latency in seconds."""
Play = Callable[[Sequence[Rows]], Sequence[Replies]]
"""Plays each stream to a new system."""

LATE_RETRIES = 2
MOST_TRIALS = 300


@dataclass(frozen=True)
class Failure:
    code: str
    attack: str
    log: tuple[Row, ...]
    """The smallest stream found that shows it, with the system's answers."""
    finding: Breach
    """What the monitor says of that log."""


@dataclass(frozen=True)
class Assessment:
    checked: int
    wrong: int
    late: int
    field: str | None
    """The field that explains most wrong answers."""
    by_attack: dict[str, Tally]
    by_delay: dict[int, Tally]
    """By delay in nanoseconds: fidelity against delay."""
    witnesses: dict[str, int]
    """For `field`, and for latency if an answer was late, the index of the shortest stream that shows it."""

    @property
    def is_met(self) -> bool:
        return self.checked > 0 and not (self.wrong or self.late)


def logged(rows: Rows, replies: Replies) -> list[Row]:
    """A stream with its questions answered."""
    if len(replies) != (questions := questions_in(rows)):
        raise WorkerError(
            Finding("crash", f"the system gave {len(replies)} answers to {counted(questions, 'question')}.")
        )
    answers = ({"value": value, "latency": latency} for value, latency in replies)
    return [row | next(answers) if row["event"] == ANSWER else row for row in rows]


def judged(contract: ObligationTerms, name: str, rows: Rows, replies: Replies) -> Monitor:
    judge, fields = Monitor(contract, "stream", only=name, numerals=Numerals.NUMBERS), contract.fields
    cells = [cells_of(row, fields) for row in logged(rows, replies)]
    judge.feed(table_of(cells, range(1, len(cells) + 1), fields, judge.log))
    if judge.tracks[name].untimed:
        raise WorkerError(Finding("crash", f"an answer to {name} came back with no latency."))
    return judge


def collect(contract: ObligationTerms, streams: Sequence[EventStream], play: Play) -> list[Replies]:
    """The system's replies. A late stream is played again and its best times count, since a busy machine stalls."""
    replies = list(play([stream.rows for stream in streams]))
    due = [contract.obligations[stream.obligation].latency / 1e9 for stream in streams]
    for _ in range(LATE_RETRIES):
        late = [
            i
            for i, stream_replies in enumerate(replies)
            if any(latency and latency > due[i] for _, latency in stream_replies)
        ]
        for index, again in zip(late, play([streams[i].rows for i in late]) if late else (), strict=True):
            pairs = zip(replies[index], again, strict=True)
            replies[index] = [(value, min(latency, retried)) for (value, latency), (_, retried) in pairs]
    return replies


def assess(
    contract: ObligationTerms, streams: Sequence[EventStream], replies: Sequence[Replies]
) -> dict[str, Assessment]:
    """A pure function of the evidence, for an audit to call again."""
    by_name: dict[str, dict[int, Monitor]] = {name: {} for name in contract.obligations}
    for index, (stream, stream_replies) in enumerate(zip(streams, replies, strict=True)):
        by_name[stream.obligation][index] = judged(contract, stream.obligation, stream.rows, stream_replies)
    return {name: _assessment(name, streams, monitors) for name, monitors in by_name.items()}


def _assessment(name: str, streams: Sequence[EventStream], monitors: dict[int, Monitor]) -> Assessment:
    tracks = {index: monitor.tracks[name] for index, monitor in monitors.items()}

    def tally(key: Callable[[EventStream], Any]) -> dict[Any, Tally]:
        counts: dict[Any, Tally] = defaultdict(Tally)
        for index, track in tracks.items():
            if (group := key(streams[index])) is not None:
                counts[group] += Tally(checked=track.checked, wrong=track.wrong, late=track.late)
        return dict(counts)

    checked, wrong, late = (
        sum(getattr(each, count) for each in tracks.values()) for count in ("checked", "wrong", "late")
    )
    causes = likeliest_causes([answer for track in tracks.values() for answer in track.wrong_answers], wrong < checked)
    field = Counter(cause.code for cause in causes).most_common(1)[0][0] if causes else None
    codes = {index: {breach.code for breach in monitor.breaches()} for index, monitor in monitors.items()}
    witnesses = {}
    for code in filter(None, (field, "latency" if late else None)):
        showing = [index for index in codes if code in codes[index]] or [i for i in tracks if tracks[i].wrong]
        witnesses[code] = min(showing, key=lambda index: len(streams[index].rows))
    return Assessment(checked, wrong, late, field, tally(lambda s: s.attack), tally(lambda s: s.delay), witnesses)


def smallest_failure(
    contract: ObligationTerms,
    stream: EventStream,
    replies: Replies,
    code: str,
    play: Play,
    most_trials: int = MOST_TRIALS,
) -> Failure:
    """Shrink the witness of `code`. `replies` are the ones that it was assessed on."""
    breaches = judged(contract, stream.obligation, stream.rows, replies).breaches()
    # A stream judged alone may not name the field that all of them together do.
    first = min(breaches, key=lambda breach: (breach.code != code, breach.code == "latency"))
    smallest = Failure(code, stream.attack, tuple(logged(stream.rows, replies)), first)

    def fails(kept: Kept) -> bool:
        nonlocal smallest
        rows = tuple(stream.rows[index] for index in kept)
        if not rows or rows[-1]["event"] != ANSWER:
            return False
        try:
            stream_replies = collect(contract, [EventStream(stream.obligation, stream.attack, rows)], play)[0]
        except WorkerError:  # a crash on part of a stream must not undo what the whole of it showed
            return False
        shown = [
            each
            for each in judged(contract, stream.obligation, rows, stream_replies).breaches()
            if each.code == first.code
        ]
        if shown and len(rows) < len(smallest.log):
            smallest = Failure(code, stream.attack, tuple(logged(rows, stream_replies)), shown[0])
        return bool(shown)

    shrink(len(stream.rows), fails, most_trials)
    return smallest
