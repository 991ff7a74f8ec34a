"""plan.json: all that a contract means, with every default written out. The freeze signs it.

A run and an audit read this and never the YAML, so later changes to the compiler leave a record as it was. A field
that is added here needs a default that keeps the meaning of the plans without it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import Field, ValidationError

from troth.errors import Finding, IntegrityError
from troth.records.analysis import AnalysisPlan, Axis, Column
from troth.records.cells import EVERY_CONDITION, Cell
from troth.records.fields import Method, Name, Record, Seed, Settings, StudyPath
from troth.records.formats import Versioned, first_fault, read_versioned
from troth.registry import Registry

SCORE = "score"
AS_TAUGHT = "as_taught"
CUT = "cut"
PREDICTED = "predicted class"
"""The number of the class that an answer names, or -1. With its space, it is no name that a contract can use."""
CLASS_COLUMN = Column("measured", True, -1)
PLACE = "place in the order of looks"
"""A label of each item, if its data set is scored part by part."""


class Unit(Record):
    """A registered feature, with its settings. The fields beside these say all that the core must know of it."""

    method: Method
    settings: dict[str, Any] = Field(default_factory=dict)
    plugin: str | None = None
    """The distribution that it needs, unless it is built in."""
    description: str = ""

    def read[S: Settings](self, kind: type[S]) -> S:
        try:
            return kind.from_plan(self.settings)
        except ValidationError as error:
            message = f"these are not the settings of {self.method} ({first_fault(error)})."
            raise IntegrityError(Finding("evidence", message, "plan.json")) from None

    def load[S: Settings](self, registry: Registry[type[S]]) -> S:
        return self.read(registry.load(self.method, self.plugin))


class PhaseSettings(Settings):
    """The keys of a phase. Each kind adds its own, in its `spec.py`."""

    name: Name
    """Letters, digits and _."""


class PartPlan(Record):
    """Looks over items divide a phase. A part has the items between two shares of a random order."""

    of: str
    number: int
    start: float
    end: float
    seed_offset: int
    """Added to the seed that the subject is told."""


class LooksPlan(Record):
    method: Method
    over: Axis
    shares: tuple[float, ...]
    """Of the items or the seeds, at each look. The last is 1."""
    phases: tuple[str, ...]
    """The last of the plan, which stop if a look decides every hypothesis."""


class PhasePlan(Unit):
    name: str
    cells: Literal["none", "once", "each"] = "none"
    """Whether it has one cell for each condition and seed, one for all, or none."""
    conditions: tuple[str, ...] = ()
    """Those whose tables it fills."""
    columns: dict[str, Column] = Field(default_factory=dict)
    calls: Literal["subject", "command", "model"] | None = None
    """What a cell runs: subject.py, the PI's command, or the model alone."""
    data: str | None = None
    """The data set that its cells read."""
    shown_fields: tuple[str, ...] | None = None
    """The fields of that data which can reach a state. None for all."""
    items: str | None = None
    """The data set whose items its tables cover. Items that no data set lists go by the phase's name."""
    makes_state: bool = False
    scores_answers: bool = False
    control: str | None = None
    """A second condition whose learned state its cells use."""
    needs: tuple[str, ...] = ()
    """The capabilities that the model must have."""
    offers: tuple[str, ...] = ()
    """What its cells have for guards to check."""
    waits_for: Literal["signoff", "results"] | None = None
    gate: str | None = None
    calibrates: dict[str, str] = Field(default_factory=dict)
    allow: tuple[Literal["gpu", "network"], ...] = ()
    ports: tuple[int, ...] = ()
    is_timed: bool = False
    """Its cells then run on the runner's own machine."""
    part: PartPlan | None = None

    @property
    def whole_name(self) -> str:
        """The name that the contract gives it."""
        return self.part.of if self.part else self.name

    @property
    def has_cells(self) -> bool:
        return self.cells != "none"

    @property
    def scored_data(self) -> str | None:
        return self.data if self.scores_answers else None


class ScorePlan(Unit):
    least: float | None
    greatest: float | None
    against: str | None
    """The field that holds the right answer."""
    function: str | None = None
    """The PI's own code, as FILE.py:NAME."""


Acceptable = Literal["unconfined", "cluster", "phase_name"]
"""Each is a deviation of that code, unless the contract accepts it."""
GuardStage = Literal["before_call", "state_held", "after_cell"]


class GuardPlan(Unit):
    conditions: tuple[str, ...]
    """Those that it watches. A state is watched wherever it is learned."""
    stage: GuardStage
    needs: tuple[str, ...]
    reads: tuple[str, ...]
    """Each DATA.FIELD that it looks for."""
    counts: str
    grade: str


class ModelPlan(Unit):
    id: str
    in_place_of: str | None
    capabilities: tuple[str, ...]
    adapted: tuple[str, ...]
    """The conditions whose state is the model's adapter."""


class SwapPlan(Record):
    tensors: tuple[str, ...]
    donor: str
    next_seed: bool


class ConditionPlan(Record):
    params: dict[str, Any]
    """The shared ones included."""
    permute: tuple[str, ...] = ()
    state_of: str | None = None
    zero: tuple[str, ...] = ()
    swap: SwapPlan | None = None
    code: Literal["agent", "frozen"] = "agent"


class DataPlan(Record):
    file: StudyPath
    generate: str | None
    params: dict[str, Any]
    sealed: bool
    public: bool
    overlaps: tuple[str, ...]
    columns: dict[str, str]
    cluster: str | None
    reused: bool = False
    independent: bool = False


class SealedFolderPlan(Record):
    path: StudyPath
    data: str
    """The sealed data set whose phases alone can read it."""


class WordPlan(Record):
    text: str | None
    source: str | None


class LimitsPlan(Record):
    time: int
    """In nanoseconds."""
    memory: int
    threads: int


class FallbackPlan(Record):
    seeds: tuple[Seed, ...]
    if_seed_exceeds: int | None
    if_crash: bool


class DependencyPlan(Record):
    study: str
    hypothesis: str
    verdict: str
    blocks: tuple[str, ...] | None


class TimestampsPlan(Record):
    url: str
    certificate: StudyPath


class ReplayPlan(Record):
    tolerance: float


class Methods(Record):
    """The versions of the logic that every study has."""

    cache_key: Method
    deviations: Method
    sealed_answers: Method
    intervals: Method
    report: Method
    """The oldest wording that a report of this study may have."""


class Plan(Versioned):
    compiled_by: str
    """The version of Troth."""
    methods: Methods
    name: str
    title: str | None
    notes: tuple[str, ...]
    model: ModelPlan | None
    seeds: tuple[Seed, ...]
    fallback: FallbackPlan | None = None
    data: dict[str, DataPlan] = Field(default_factory=dict)
    folders: dict[str, str] = Field(default_factory=dict)
    sealed_folders: dict[str, SealedFolderPlan] = Field(default_factory=dict)
    vocabulary: tuple[WordPlan, ...] = ()
    assets: tuple[StudyPath, ...]
    params: dict[str, Any] = Field(default_factory=dict)
    conditions: dict[str, ConditionPlan]
    groups: dict[str, tuple[str, ...]]
    """For each name under the contract's `conditions`, the conditions that it stands for."""
    sweeps: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)
    phases: dict[str, PhasePlan]
    """In the order in which they run."""
    scores: dict[str, ScorePlan] = Field(default_factory=dict)
    guards: dict[str, GuardPlan] = Field(default_factory=dict)
    limits: LimitsPlan
    confinement: Literal["best", "required"]
    accept: tuple[Acceptable, ...] = ()
    reveal: Literal["at_end", "on_request", "never"] = "at_end"
    open_violations: Literal["final", "mendable"] = "final"
    """What a violation on open data is, before any sealed data has been scored."""
    pins_packages: bool = False
    tests_probes: bool = False
    refuses_reuse: bool = False
    """Otherwise the reuse of sealed rows is only counted."""
    replay: ReplayPlan
    log: StudyPath | None = None
    timestamps: TimestampsPlan | None
    depends_on: dict[str, DependencyPlan] = Field(default_factory=dict)
    looks: LooksPlan | None = None
    analysis: AnalysisPlan

    @property
    def plugins(self) -> list[str]:
        units = [*self.phases.values(), *self.scores.values(), *self.guards.values(), self.model]
        return sorted({unit.plugin for unit in units if unit and unit.plugin})

    @property
    def written_phases(self) -> list[PhasePlan]:
        """As the contract lists them: of one that looks divide, only the first part."""
        return [phase for phase in self.phases.values() if not (phase.part and phase.part.start)]

    def expand(self, names: Iterable[str] | None) -> list[str]:
        """The conditions that `names` stand for. None stands for all."""
        if names is None:
            return list(self.conditions)
        return list(dict.fromkeys(member for name in names for member in self.groups.get(name, [name])))

    def condition(self, name: str) -> ConditionPlan:
        return self.conditions.get(name) or ConditionPlan(params=self.params)

    def owner(self, condition: str) -> str:
        """The condition that learns the state which this one uses."""
        return self.condition(condition).state_of or condition

    def has_adapter(self, condition: str) -> bool:
        return self.model is not None and condition in self.model.adapted

    def counts_cuts(self, phase: PhasePlan) -> bool:
        """Whether a phase's column `cut` marks the answers that a limit cut off, and is no number of the study's."""
        is_measured = CUT in phase.columns and phase.columns[CUT].grade == "measured"
        return self.model is not None and is_measured and CUT not in self.scores

    def running(self, phase: PhasePlan) -> list[str]:
        """The conditions that have cells of their own in a phase."""
        if phase.cells != "each":
            return [EVERY_CONDITION] if phase.has_cells else []
        return [name for name in phase.conditions if not (phase.makes_state and self.condition(name).state_of)]

    def cell(self, phase: PhasePlan, condition: str, seed: int) -> Cell:
        """The cell that stands for a condition in a phase."""
        if phase.cells == "once":
            return Cell(phase.name, EVERY_CONDITION, self.seeds[0])
        return Cell(phase.name, self.owner(condition) if phase.makes_state else condition, seed)

    def cells(self, phase: PhasePlan, seeds: Sequence[int]) -> list[Cell]:
        conditions, seeds = self.running(phase), seeds[:1] if phase.cells == "once" else seeds
        return [self.cell(phase, name, seed) for seed in seeds for name in conditions]

    def cell_count(self, seeds: Sequence[int]) -> int:
        """Imported results count as cells too."""
        return sum(
            1
            if phase.cells == "once"
            else len(seeds) * len(self.running(phase) if phase.has_cells else phase.conditions)
            for phase in self.phases.values()
        )

    @property
    def has_imports(self) -> bool:
        return any(phase.waits_for == "results" for phase in self.phases.values())

    @property
    def has_cells(self) -> bool:
        return any(phase.has_cells for phase in self.phases.values())

    def before(self, phase: str) -> list[PhasePlan]:
        return list(self.phases.values())[: list(self.phases).index(phase)]

    def after(self, phase: str) -> list[PhasePlan]:
        """With that phase itself."""
        return list(self.phases.values())[len(self.before(phase)) :]

    def lineage(self, cell: Cell) -> list[Cell]:
        """The earlier cells that built the state which `cell` starts from, oldest first."""
        learning = (phase for phase in self.before(cell.phase) if phase.makes_state)
        learned = ((phase, self.cell(phase, cell.condition, cell.seed)) for phase in learning)
        return [earlier for phase, earlier in learned if phase.cells == "once" or earlier.condition in phase.conditions]

    def state_source(self, cell: Cell) -> Cell | None:
        """The cell that learned the state which `cell` starts from."""
        return next(reversed(self.lineage(cell)), None)

    def guards_of(self, condition: str) -> dict[str, GuardPlan]:
        guards = self.guards.items()
        return {name: guard for name, guard in guards if condition == EVERY_CONDITION or condition in guard.conditions}

    def is_sealed(self, phase: PhasePlan) -> bool:
        return phase.data in self.data and self.data[phase.data].sealed

    def sealed_sources(self, phase: PhasePlan) -> list[str]:
        """The sealed data sets that a phase's cells could give away: its own, and those that a state has learned."""
        learning = (earlier for earlier in self.before(phase.name) if earlier.makes_state)
        return list(dict.fromkeys(str(user.data) for user in (*learning, phase) if self.is_sealed(user)))

    def publishes(self, data: str) -> bool:
        """Whether the contract has a sealed data set published at the end."""
        return self.reveal == "at_end" or (self.reveal == "on_request" and self.data[data].public)

    def has_frozen_code(self, condition: str) -> bool:
        return self.condition(condition).code == "frozen"

    def is_final(self, phase: PhasePlan) -> bool:
        """Whether a phase gives results that are past development: no sign-off or first use of sealed data follows."""
        later = list(self.phases.values())[len(self.before(phase.name)) + 1 :]
        is_last = not any(other.waits_for == "signoff" or self.is_sealed(other) for other in later)
        return not phase.makes_state and (is_last or self.is_sealed(phase))

    def opener(self, data: str) -> str | None:
        """The sign-off that opens a sealed data set: the last before its first use. None if the freeze does."""
        signoff = None
        for phase in self.phases.values():
            if phase.data == data:
                break
            if phase.waits_for == "signoff":
                signoff = phase.name
        return signoff

    def open_data(self, phase: str) -> list[str]:
        """The data sets that the referee can read while a phase runs."""
        used = {earlier.data for earlier in (*self.before(phase), self.phases[phase])}
        return [name for name, spec in self.data.items() if not spec.sealed or name in used]

    def label_fields(self, data: str) -> set[str]:
        """The fields of a data set that the analysis reads."""
        is_parted = any(phase.part and phase.data == data for phase in self.phases.values())
        others = self.data[data].cluster, self.analysis.class_fields.get(data), PLACE * is_parted
        return {*self.analysis.sliced_fields.get(data, ()), *filter(None, others)}


def read_plan(content: bytes, where: str) -> Plan:
    return read_versioned(Plan, content, where)
