"""The unit of work."""

from typing import NamedTuple

from troth.records.fields import Seed

EVERY_CONDITION = "*"


class Cell(NamedTuple):
    """One run: a phase, a condition and a seed. A phase that runs once has the condition `*` and the first seed."""

    phase: str
    condition: str
    seed: Seed

    def __str__(self) -> str:
        return self.phase if self.condition == EVERY_CONDITION else f"{self.phase}/{self.condition}/seed {self.seed}"
