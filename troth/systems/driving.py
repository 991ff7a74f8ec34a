"""What a system is, and how a stream is played to one."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol


class System(Protocol):
    def observe(self, event: Mapping[str, Any]) -> None: ...

    def answer(self, obligation: str, t: float) -> Any: ...


class Reply(NamedTuple):
    value: Any
    latency: float
    """In seconds."""


def timed_answer(system: System, obligation: str, t: float, clock: Callable[[], int] = time.perf_counter_ns) -> Reply:
    started = clock()
    value = system.answer(obligation, t)
    if isinstance(value, Iterator):  # its work is still to do, and judging it would use it up
        value = list(value)
    return Reply(value, (clock() - started) / 1e9)


def drive(
    build: Callable[[], System],
    streams: Iterable[Iterable[Mapping[str, Any]]],
    clock: Callable[[], int] = time.perf_counter_ns,
) -> list[list[Reply]]:
    """Play each stream to a new system."""
    return [play_to(build(), stream, clock) for stream in streams]


def play_to(
    system: System, stream: Iterable[Mapping[str, Any]], clock: Callable[[], int] = time.perf_counter_ns
) -> list[Reply]:
    """The system's replies to the rows whose event is "answer"."""
    replies = []
    for row in stream:
        if row["event"] == "answer":
            # A copy, since the system may go on changing the list that it returned.
            replies.append(copy.deepcopy(timed_answer(system, row["obligation"], row["t"], clock)))
        else:
            system.observe(dict(row))
    return replies
