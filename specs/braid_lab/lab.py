"""A deterministic lab: a noisy stream with commands, a reset and a late cue, heard by a braid and a mixed trace."""

from collections import deque
from dataclasses import dataclass
from random import Random

RESETS = ("none", "selective", "global")
CUE = -1


@dataclass(frozen=True)
class Settings:
    length: int = 96
    window: int = 12
    mixed_factor: float = 0.92
    slow_factor: float = 0.98
    noise: float = 0.7
    seed: int = 7
    reset: str = "selective"

    def __post_init__(self) -> None:
        if self.length < 32 or not 0 < self.window < self.length:
            raise ValueError("give a length of 32 or more, and a window that is shorter and at least 1")
        if not (0 < self.mixed_factor < 1 and 0 < self.slow_factor < 1):
            raise ValueError("give each factor as a number between 0 and 1")
        if self.reset not in RESETS:
            raise ValueError(f"no reset {self.reset!r}. Choose from: {', '.join(RESETS)}")


class History:
    """Fading sums. The level is a slow trace, and the others give the slope of the line that best fits the past."""

    def __init__(self, factor: float) -> None:
        self.factor = factor
        self.level = self.weight = self.step = self.step_squared = self.step_by_value = 0.0

    def write(self, step: int, value: float) -> None:
        terms = {"level": value, "weight": 1, "step": step, "step_squared": step**2, "step_by_value": step * value}
        for name, term in terms.items():
            setattr(self, name, self.factor * getattr(self, name) + (1 - self.factor) * term)

    @property
    def slope(self) -> float:
        together = self.weight * self.step_by_value - self.step * self.level
        return together / (self.weight * self.step_squared - self.step**2)


@dataclass(frozen=True)
class Ending:
    mixed_state: float
    history: History
    cue: int | None
    mode: int | None
    mode_after_reset: int | None
    """Read before the next command, which would hide a mode that leaked."""


def simulate(settings: Settings, falling: bool = False) -> Ending:
    """With `falling`, the same noise lies on the same trend run backwards, so the level is just as positive."""
    length, noise = settings.length, Random(settings.seed)
    commands = {length // 5: 1, length * 11 // 20: -1, length * 3 // 4: 1}
    reset_step, cue_step = length * 7 // 10, length - max(3, int(0.08 * length))
    recent: deque[int | None] = deque(maxlen=settings.window)
    history, mixed, mode, mode_after_reset = History(settings.slow_factor), 0.0, None, None
    for step in range(length):
        value = 0.2 + 0.003 * (length - 1 - step if falling else step) + settings.noise * noise.uniform(-1, 1)
        mode = commands.get(step, mode)
        if step == reset_step:
            if settings.reset != "none":
                mode = None
                recent.clear()
            if settings.reset == "global":
                history = History(settings.slow_factor)
            mode_after_reset = mode
        recent.append(CUE if step == cue_step else None)
        history.write(step, value)
        mixed = settings.mixed_factor * mixed + (1 - settings.mixed_factor) * (value + 0.8 * commands.get(step, 0))
    return Ending(mixed, history, CUE if CUE in recent else None, mode, mode_after_reset)


def results(settings: Settings) -> dict[str, float]:
    rising, falling = simulate(settings), simulate(settings, falling=True)
    return {
        "mixed_state": rising.mixed_state,
        "slow_state": rising.history.level,
        "local_ok": rising.cue == CUE,
        "event_ok": rising.mode == 1,
        "leaked": rising.mode_after_reset is not None,
        "trend_ok": rising.history.slope > 0 > falling.history.slope,
    }
