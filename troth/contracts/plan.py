"""A contract compiled to the cells that run and the tables that they fill."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import JsonValue

from troth.contracts.condition_schema import expand
from troth.contracts.fields import Seed
from troth.contracts.guard_schema import Guard
from troth.contracts.schema import Contract, Phase, Score

Grade = Literal["measured", "observed", "declared"]

SCORE = "score"
EVERY_CONDITION = "*"


class Cell(NamedTuple):
    """One call of the subject. A phase that runs once has the condition `*` and the first seed."""

    phase: str
    condition: str
    seed: Seed

    def __str__(self) -> str:
        return self.phase if self.condition == EVERY_CONDITION else f"{self.phase}/{self.condition}/seed {self.seed}"


class TableKey(NamedTuple):
    """Names a table of numbers, seeds x items."""

    phase: str
    condition: str
    column: str = SCORE


@dataclass(frozen=True)
class Column:
    """One kind of number that a phase's cells record."""

    grade: Grade
    per_item: bool
    low: float = -math.inf
    high: float = math.inf


class Plan:
    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.groups = expand(contract.conditions)
        self.phases = {phase.name: phase for phase in contract.phases}
        self.scores: dict[str, Score] = {SCORE: contract.score, **contract.scores}

    @cached_property
    def params(self) -> dict[str, dict[str, JsonValue]]:
        """Every condition that runs, with its params."""
        shared = self.contract.params
        return {name: shared | own for group in self.groups.values() for name, own in group.items()}

    def conditions(self, names: Iterable[str] | None = None) -> list[str]:
        """The conditions that `names` stand for, or all of them."""
        if names is None:
            return list(self.params)
        return list(dict.fromkeys(member for name in names for member in self.groups.get(name, [name])))

    def cells(self, phase: Phase, seeds: Sequence[int]) -> list[Cell]:
        if not phase.runs_subject:
            return []
        if phase.once:
            return [Cell(phase.name, EVERY_CONDITION, self.contract.seeds[0])]
        conditions = self.conditions(phase.conditions)
        return [Cell(phase.name, condition, seed) for seed in seeds for condition in conditions]

    @property
    def cell_count(self) -> int:
        seeds = len(self.contract.seeds)
        phases = [phase for phase in self.contract.phases if phase.runs_subject]
        return sum(1 if phase.once else seeds * len(self.conditions(phase.conditions)) for phase in phases)

    def before(self, phase: str) -> tuple[Phase, ...]:
        return self.contract.phases[: list(self.phases).index(phase)]

    def lineage(self, cell: Cell) -> list[Cell]:
        """The earlier cells that built the state which `cell` starts from, oldest first."""
        return [
            earlier
            for phase in self.before(cell.phase)
            if phase.learn
            for earlier in self.cells(phase, [cell.seed])
            if earlier.condition in (cell.condition, EVERY_CONDITION)
        ]

    def guards(self, condition: str) -> dict[str, Guard]:
        """The guards that watch a condition. A state that every condition inherits is watched by all."""
        return {
            name: guard
            for name, guard in self.contract.guards.enabled().items()
            if condition == EVERY_CONDITION or condition in self.conditions(guard.conditions)
        }

    def is_sealed(self, phase: Phase) -> bool:
        return phase.data is not None and self.contract.data[phase.data].sealed

    def is_final(self, phase: Phase) -> bool:
        """Whether a phase gives results that are past development: no sign-off or first use of sealed data follows."""
        later = self.contract.phases[len(self.before(phase.name)) + 1 :]
        is_last_word = not any(other.signoff or self.is_sealed(other) for other in later)
        return not phase.learn and (is_last_word or self.is_sealed(phase))

    def opener(self, data: str) -> str | None:
        """The sign-off that opens a sealed data set: the last before its first use. None where the freeze does."""
        signoff = None
        for phase in self.contract.phases:
            if phase.data == data:
                break
            if phase.signoff:
                signoff = phase.name
        return signoff

    def open_data(self, phase: str) -> list[str]:
        """The data sets that the referee can read while a phase runs."""
        used = {earlier.data for earlier in (*self.before(phase), self.phases[phase])}
        return [name for name, spec in self.contract.data.items() if not spec.sealed or name in used]

    def columns(self, phase: Phase) -> dict[str, Column]:
        if phase.learn:
            return dict.fromkeys(("parameters", "bytes"), Column("measured", per_item=False, low=0))
        if phase.measure:
            return dict.fromkeys(phase.measure, Column("declared", per_item=False))
        if not phase.probe:
            return {}
        columns = {
            name: Column("measured", True, *((score.range or ()) if score.function else (0, 1)))
            for name, score in self.scores.items()
        }
        if self.contract.model:
            columns["abstained"] = Column("measured", True, 0, 1)
        return columns | dict.fromkeys(phase.numbers, Column("declared", per_item=True))
