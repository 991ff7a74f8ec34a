"""Systems that carry a separate state for each obligation, with its own update and reset."""

from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from troth.systems.terms import Event, Obligations, Sample, Terms, has_expired, reduce, resets, updates
from troth.systems.values import nanoseconds_of


class Channel(Protocol):
    def write(self, t: int, value: Any) -> None: ...

    def read(self, t: int) -> Any: ...


class Window:
    """The samples that have not expired, or only the last `most` of them."""

    def __init__(self, terms: Terms, most: int | None = None) -> None:
        self.terms = terms
        self.samples: deque[Sample] = deque(maxlen=most)

    def write(self, t: int, value: Any) -> None:
        self.samples.append((t, value))
        self._expire(t)

    def read(self, t: int) -> Any:
        self._expire(t)
        return reduce(self.terms, self.samples)

    def _expire(self, now: int) -> None:
        while self.samples and has_expired(self.terms, self.samples[0][0], now):
            self.samples.popleft()


class Channels:
    def __init__(self, obligations: Obligations, new_channel: Callable[[Terms], Channel]) -> None:
        self.obligations, self._new_channel = obligations, new_channel
        self.channels = {name: new_channel(terms) for name, terms in obligations.items()}

    def clear(self, obligation: str) -> None:
        self.channels[obligation] = self._new_channel(self.obligations[obligation])

    def observe(self, event: Event) -> None:
        for name, terms in self.obligations.items():
            if resets(terms, event):
                self.clear(name)
            elif updates(terms, event):
                self.channels[name].write(nanoseconds_of(event["t"]), event["value"])

    def answer(self, obligation: str, t: float) -> Any:
        return self.channels[obligation].read(nanoseconds_of(t))


class EventState(Channels):
    """The latest admitted value. It holds a mode through any distractors, and knows no order or trend."""

    def __init__(self, obligations: Obligations) -> None:
        super().__init__(obligations, lambda terms: Window(terms, most=1))


class Braid(Channels):
    """An event state for each mode, and a window evicted by time for each order and trend.

    The trend's channel is no decay bank, since a fading weight cannot keep a window's hard edge.
    """

    def __init__(self, obligations: Obligations) -> None:
        super().__init__(obligations, _suited_channel)


def _suited_channel(terms: Terms) -> Channel:
    return Window(terms, most=1 if terms["fidelity"]["kind"] in ("mode", "verbatim") else None)
