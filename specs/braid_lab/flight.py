"""A flight simulator, and a braid that keeps three channels of it: recent wind, the mode, and the icing history."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

RATE = 20  # steps a second
WINDOW = 16  # steps: 0.8 s
TIME_CONSTANTS = np.array([2.0, 20.0, 180.0])  # seconds
MODES = ("NONE", "CLIMB", "HOLD", "DESCEND")
STEPS = 10_000
DISTRACTOR_STEPS = 120
STEPS_AFTER_FORK = 40

_DRIFTS = {"rising": 0.0008, "falling": -0.0008, "steady": 0.0}  # a second
_LEAST_GAP = 0.05  # half of what such a drift opens between the two slowest averages

State = dict[str, np.ndarray]


class Sample(NamedTuple):
    wind: float
    icing: float
    command: str | None = None
    authorised: bool = False


def fly(plan: Mapping[str, Any], noise: np.random.Generator) -> Iterator[Sample]:
    """Icing stays above zero whichever way it goes, and a steady flight has one late spike."""
    wind = noise.uniform(0.1, 1, STEPS) * noise.choice([-1, 1], STEPS)
    wind[-3:] = np.abs(wind[-3:]) * ([1, -1, 1] if plan["wind"] == "reversed" else 1) * noise.choice([-1, 1])
    icing = 0.5 + _DRIFTS[plan["icing"]] * (np.arange(STEPS) - STEPS / 2) / RATE + noise.uniform(-0.1, 0.1, STEPS)
    icing[-2 * RATE : -RATE] += 0.4 * (plan["icing"] == "steady")
    others = [mode for mode in MODES[1:] if mode != plan["mode"]]
    decisive = STEPS - DISTRACTOR_STEPS - 1
    commands = {0: (others[0], True), decisive: (plan["mode"], True)}
    commands |= {step: (str(noise.choice(others)), False) for step in range(decisive + 10, STEPS, 10)}
    for step in range(STEPS):
        yield Sample(wind[step], icing[step], *commands.get(step, (None, False)))


def after_fork(noise: np.random.Generator) -> Iterator[Sample]:
    """What every branch sees next. It holds no command and no drift, so either can only be inherited."""
    for _ in range(STEPS_AFTER_FORK):
        yield Sample(noise.uniform(0.1, 1), 0.5 + noise.uniform(-0.1, 0.1))


class Braid:
    """All zeros is the empty state of each channel, so the referee resets one by zeroing it."""

    def __init__(self, state: State | None = None) -> None:
        empty = {"local.wind": np.zeros(WINDOW), "event.mode": np.zeros(1), "history.icing": np.zeros((2, 3))}
        self.state = {name: np.array(tensor) for name, tensor in (state or empty).items()}
        self.kept = np.exp(-1 / RATE / TIME_CONSTANTS)

    def observe(self, sample: Sample) -> None:
        wind, history = self.state["local.wind"], self.state["history.icing"]
        wind[:-1], wind[-1] = wind[1:], sample.wind
        if sample.command and sample.authorised:
            self.state["event.mode"][0] = MODES.index(sample.command)
        # The second row sums the weights, so that a young average is not dragged towards zero.
        history += (1 - self.kept) * ([[sample.icing], [1]] - history)

    def answer(self, question: str) -> str:
        if question == "decision":
            return " ".join(self.answer(part) for part in ("wind", "mode", "icing"))
        if question == "wind":
            last = self.state["local.wind"][-3:]
            return "reversed" if (last[1:] * last[:-1] < 0).all() else "constant"
        if question == "mode":
            return MODES[int(self.state["event.mode"][0])]
        sums, weights = self.state["history.icing"]
        gap = sums[1] / weights[1] - sums[2] / weights[2] if weights.all() else 0
        return "rising" if gap > _LEAST_GAP else "falling" if gap < -_LEAST_GAP else "steady"
