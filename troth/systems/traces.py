"""Systems with a lossy state of fixed size. Text enters it as the number of its place in a codebook."""

import math
from typing import Any

from troth.systems.braid import Channels
from troth.systems.terms import Event, Obligations, Terms, has_expired

# 1 - (1 - x)^4 with x = exp(-age / tau): flat at first and then falling, with the area of a window of 25/12 tau.
_MIXTURE = (4, -6, 4, -1)
_TIME_CONSTANTS_IN_WINDOW = 25 / 12


class _Codebook:
    def __init__(self) -> None:
        self.codes: dict[str, float] = {}

    def encode(self, value: Any) -> float:
        return float(value) if isinstance(value, int | float) else self.codes.setdefault(value, len(self.codes))

    def decode(self, kind: str, level: float) -> Any:
        nearest = min(self.codes, key=lambda text: abs(self.codes[text] - level), default=level)
        return [nearest] if kind == "order" else nearest


class _Decays:
    """For each of four time constants, fading sums of 1, age, value, age² and age times value. Ages are in seconds."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.codebook = terms, _Codebook()
        self.slowest = terms["duration"] / 1e9 / _TIME_CONSTANTS_IN_WINDOW if terms["duration"] else math.inf
        self.sums = [[0.0] * 5 for _ in _MIXTURE]
        self.last: int | None = None

    def _aged(self, t: int) -> list[list[float]]:
        dt = 0 if self.last is None else (t - self.last) / 1e9
        aged = [(n, a + n * dt, v, aa + dt * (2 * a + n * dt), av + v * dt) for n, a, v, aa, av in self.sums]
        return [[each * math.exp(-dt * speed / self.slowest) for each in sums] for speed, sums in enumerate(aged, 1)]

    def write(self, t: int, value: Any) -> None:
        number = self.codebook.encode(value)
        self.sums = [[n + 1, a, v + number, aa, av] for n, a, v, aa, av in self._aged(t)]
        self.last = t

    def read(self, t: int) -> Any:
        kind = self.terms["fidelity"]["kind"]
        if self.last is None or has_expired(self.terms, self.last, t):
            return [] if kind == "order" else None
        bank = self._aged(t)
        n, a, v, aa, av = (sum(share * sums[i] for share, sums in zip(_MIXTURE, bank, strict=True)) for i in range(5))
        if kind == "slope":
            spread = aa - a * a / n
            return (a * v / n - av) / spread if spread > 1e-9 * aa else None
        return self.codebook.decode(kind, v / n)


class DecayBank(Channels):
    """Sums that fade by the time that has passed, not by the sample. They follow a drift and recall nothing exactly."""

    def __init__(self, obligations: Obligations) -> None:
        super().__init__(obligations, _Decays)


class MixedTrace:
    """One number, which every event's value pulls at: r ← factor · r + (1 - factor) · value."""

    def __init__(self, obligations: Obligations, factor: float = 0.92) -> None:
        self.obligations, self.factor, self.codebook = obligations, factor, _Codebook()
        self.level = self.change = 0.0

    def observe(self, event: Event) -> None:
        if event.get("value") is not None:
            self.change = (1 - self.factor) * (self.codebook.encode(event["value"]) - self.level)
            self.level += self.change

    def answer(self, obligation: str, t: float) -> Any:
        kind = self.obligations[obligation]["fidelity"]["kind"]
        if kind in ("mean", "slope"):
            return self.level if kind == "mean" else self.change
        return self.codebook.decode(kind, self.level)
