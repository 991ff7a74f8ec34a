"""Systems that keep events as they came, and work out each answer when asked."""

from collections import deque
from typing import Any

from troth.systems.terms import Event, Obligations, Sample, has_expired, reduce, resets, updates
from troth.systems.values import nanoseconds_of


class LocalBuffer:
    """The last `window` events. Exact inside them and blind beyond, however little time they span."""

    def __init__(self, obligations: Obligations, window: int | None = 256) -> None:
        self.obligations = obligations
        self.events: deque[Event] = deque(maxlen=window)

    def observe(self, event: Event) -> None:
        self.events.append(dict(event))

    def answer(self, obligation: str, t: float) -> Any:
        terms, now = self.obligations[obligation], nanoseconds_of(t)
        samples: list[Sample] = []
        for event in self.events:
            if resets(terms, event):
                samples.clear()
            elif updates(terms, event) and not has_expired(terms, written := nanoseconds_of(event["t"]), now):
                samples.append((written, event["value"]))
        return reduce(terms, samples)


class Transcript(LocalBuffer):
    """Every event, read through at each question. Always right, and ever slower."""

    def __init__(self, obligations: Obligations) -> None:
        super().__init__(obligations, window=None)
