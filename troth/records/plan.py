"""A contract compiled to the cells that run and the tables that they fill."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import JsonValue

from troth.contracts.condition_schema import Condition, expand
from troth.contracts.guard_schema import STATE_GUARDS, Guard
from troth.contracts.schema import Contract, Phase, Score
from troth.phases.probe.spec import CONFIDENCE
from troth.records.fields import Seed
from troth.records.watched_modules import Allowance
from troth.records.yaml_reader import Location

Grade = Literal["measured", "observed", "declared"]

SCORE = "score"
AS_TAUGHT = "as_taught"
EVERY_CONDITION = "*"
_PLAIN = Condition()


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
        self.obligations = contract.phases[-1].obligations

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

    @cached_property
    def _specs(self) -> dict[str, Condition]:
        return {member: self.contract.conditions[name] for name, group in self.groups.items() for member in group}

    def spec(self, condition: str) -> Condition:
        return self._specs.get(condition, _PLAIN)

    def owner(self, condition: str) -> str:
        """The condition that learns the state which this one uses."""
        return self.spec(condition).state_of or condition

    def has_adapter(self, condition: str) -> bool:
        """Whether the state that a condition uses is the model's adapter."""
        adapter = self.contract.model and self.contract.model.adapter
        if not adapter or adapter.conditions is None:
            return bool(adapter)
        return self.owner(condition) in self.conditions(adapter.conditions)

    def running(self, phase: Phase) -> list[str]:
        """The conditions that have cells of their own in a phase."""
        if phase.once or not phase.runs_subject:
            return [EVERY_CONDITION] * phase.once
        return [name for name in self.conditions(phase.conditions) if not (phase.learn and self.spec(name).state_of)]

    def cell(self, phase: Phase, condition: str, seed: int) -> Cell:
        """The cell that stands for a condition in a phase."""
        if phase.once:
            return Cell(phase.name, EVERY_CONDITION, self.contract.seeds[0])
        return Cell(phase.name, self.owner(condition) if phase.learn else condition, seed)

    def cells(self, phase: Phase, seeds: Sequence[int]) -> list[Cell]:
        conditions = self.running(phase)
        return [self.cell(phase, name, seed) for seed in (seeds[:1] if phase.once else seeds) for name in conditions]

    @property
    def cell_count(self) -> int:
        seeds = len(self.contract.seeds)
        own = sum(1 if phase.once else seeds * len(self.running(phase)) for phase in self.contract.phases)
        return own + seeds * self.imported_conditions

    @property
    def imported_conditions(self) -> int:
        """How many cells each seed gets from elsewhere."""
        return sum(len(self.conditions(phase.conditions)) for phase in self.contract.phases if phase.imports)

    @property
    def only_imports(self) -> bool:
        return not any(phase.runs_subject for phase in self.contract.phases)

    def before(self, phase: str) -> tuple[Phase, ...]:
        return self.contract.phases[: list(self.phases).index(phase)]

    def lineage(self, cell: Cell) -> list[Cell]:
        """The earlier cells that built the state which `cell` starts from, oldest first."""
        learned = [
            (phase, self.cell(phase, cell.condition, cell.seed)) for phase in self.before(cell.phase) if phase.learn
        ]
        return [earlier for phase, earlier in learned if earlier.condition in self.running(phase)]

    def donor(self, cell: Cell, seeds: Sequence[int]) -> Cell | None:
        """The learn cell whose tensors are swapped into the state of `cell`."""
        if (swap := self.spec(cell.condition).swap) is None:
            return None
        seed = seeds[(seeds.index(cell.seed) + swap.next_seed) % len(seeds)]
        return next(reversed(self.lineage(Cell(cell.phase, swap.donor, seed))), None)

    def control(self, cell: Cell) -> Cell | None:
        """The learn cell of the condition whose carried states replace those of `cell`."""
        lesions = self.phases[cell.phase].lesions
        if lesions is None or lesions.control is None:
            return None
        return next(reversed(self.lineage(Cell(cell.phase, lesions.control, cell.seed))), None)

    def guards(self, condition: str) -> dict[str, Guard]:
        """The guards that watch a condition. A state is watched wherever it is learned, by the guards of its users."""

        def watched(name: str, guard: Guard) -> list[str]:
            users = self.conditions(guard.conditions)
            donors = (swap.donor for user in users if (swap := self.spec(user).swap))
            return [*users, *map(self.owner, [*users, *donors])] if name in STATE_GUARDS else users

        return {
            name: guard
            for name, guard in self.contract.guards.enabled().items()
            if condition == EVERY_CONDITION or guard.conditions is None or condition in watched(name, guard)
        }

    def allowance(self, condition: str) -> Allowance | None:
        """What may change in a condition's watched modules."""
        guard = self.contract.guards.frozen_model
        listed = guard.may_change.items() if guard else ()
        return next((own for name, own in listed if condition in self.conditions([name])), None)

    @property
    def named_fields(self) -> list[tuple[Location, str]]:
        """Each DATA.FIELD that is banned or made public, with its place in the contract."""
        guard, words = self.contract.guards.banned_content, self.contract.vocabulary
        banned = [(("guards", "banned_content", "from"), source) for source in (guard.sources if guard else ())]
        return [*banned, *((("vocabulary", index), word.source) for index, word in enumerate(words) if word.source)]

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
        if spec := phase.imports:
            return {name: Column("declared", bool(spec.items), *spec.ranges.get(name, ())) for name in spec.numbers}
        if terms := phase.obligations:
            grades: dict[str, Grade] = {"checked": "measured", "wrong": "measured"}
            grades["late"] = "measured" if terms.model else "observed"
            return {
                f"{name}.{n}": Column(grades[n], per_item=False, low=0) for name in terms.obligations for n in grades
            }
        if not phase.probe:
            return {}
        columns = {
            name: Column("measured", True, *((score.range or ()) if score.function else (0, 1)))
            for name, score in self.scores.items()
        }
        if any(spec.permute for spec in self.contract.conditions.values()):
            columns[AS_TAUGHT] = columns[SCORE]
        if phase.lesions:
            columns |= dict.fromkeys(phase.lesions.columns, columns[SCORE])
        if self.contract.model:
            columns["abstained"] = Column("measured", True, 0, 1)
        if phase.choices:
            columns[CONFIDENCE] = Column("measured", True, 0, 1)
        return columns | dict.fromkeys(phase.numbers, Column("declared", per_item=True))
