"""The typed contract. Checks that span several keys are in lint.py."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from troth.contracts.analysis_schema import AnalysisSpec
from troth.contracts.condition_schema import Condition
from troth.contracts.guard_schema import Guards
from troth.errors import no_such
from troth.phases.command.arguments import Arguments
from troth.phases.imports.spec import Import
from troth.phases.probe.spec import Adapter, Choices
from troth.phases.stream.spec import Lesions, Stream
from troth.records import quantities
from troth.records.fields import (
    ByteCount,
    Count,
    Distinct,
    EmptyIsMapping,
    Name,
    Nanoseconds,
    Number,
    OneIsList,
    Record,
    Seed,
    StudyPath,
    Text,
    Value,
)

if TYPE_CHECKING:
    from troth.phases.obligations.spec import ObligationsContract

Dtype = Literal["float32", "bfloat16", "float16"]
PhaseKind = Literal["learn", "probe", "measure", "import", "signoff", "gate", "calibrate"]
PHASE_KINDS: tuple[PhaseKind, ...] = ("learn", "probe", "measure", "import", "signoff", "gate", "calibrate")


class ModelSpec(Record):
    id: Text
    """A hub id, or a folder (relative to the study)."""
    revision: Text | None = None
    in_place_of: Text | None = None
    """The model that the study was registered with, where this one substitutes for it."""
    system: Text | None = None
    """A system message for the chat template, in place of the template's own."""
    max_new_tokens: Count = 32
    dtype: Dtype = "float32"
    batch_size: Count = 32
    adapter: Adapter | None = None
    """A LoRA adapter as the learned state. The referee applies it to its own model."""


class DataSpec(Record):
    file: StudyPath = ""
    generate: Annotated[Text, Field(pattern=r"^([\w/]+\.py|[\w.]+):\w+$")] | None = None
    """In place of a file, the PI's generator: FILE.py:FUNCTION, or MODULE:FUNCTION for an installed one."""
    params: dict[Text, Value] = Field(default_factory=dict)
    """What the generator gets beside its seed."""
    sealed: bool = False
    """Encrypt the file at the freeze."""
    public: bool = False
    """Admit that sealed rows could have been read elsewhere, in git history for one."""
    overlaps: Distinct[Name] = ()
    """The data sets that may share inputs with this sealed one."""
    columns: dict[Literal["id", "input", "expected"], Text] = Field(default_factory=dict)
    """The file's own names for the three standard fields."""
    cluster: Text | None = None
    """The field whose equal values mark items that are not independent."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.file) == bool(self.generate):
            raise ValueError("give either `file: data/NAME.jsonl` or `generate: FILE.py:FUNCTION`")
        if self.params and not self.generate:
            raise ValueError("`params` are for a generator. Remove them")
        return self


class Word(Record):
    """A piece of the public vocabulary: some text, or {from: DATA.FIELD} for every value of a field."""

    text: Text | None = None
    source: Text | None = Field(None, alias="from")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, dict) and len(value) != 1:
            raise ValueError("give some text, or {from: DATA.FIELD}")
        return value if isinstance(value, dict) else {"text": value}


class Phase(Record):
    name: Name
    learn: Name | None = None
    probe: Name | None = None
    measure: Distinct[Name] = ()
    """The names of the numbers that the subject's `measure` declares."""
    imports: Import | None = Field(None, alias="import")
    """Results that other tools wrote, in place of a call of the subject."""
    signoff: bool = False
    gate: Text | None = None
    """An expression that must hold, or the study is BLOCKED."""
    calibrate: dict[Name, Text] = Field(default_factory=dict)
    """Values computed from earlier phases, for later phases and for rules."""
    conditions: Annotated[Distinct[Name], Field(min_length=1)] | None = None
    once: bool = False
    """Learn one state, and hand it to every condition and seed."""
    show: Annotated[Distinct[Text], Field(min_length=1)] | None = None
    """The fields of the rows that `learn` receives. Without it, all."""
    numbers: Distinct[Name] = ()
    """The names of the numbers that each probed answer carries, such as a confidence."""
    choices: Choices | None = None
    """Answer with the likeliest of these texts, in place of generating, and measure a confidence."""
    stream: Stream | None = None
    lesions: Lesions | None = None
    command: Arguments = ()
    """A script to run in place of the subject's function, as in: python train.py --seed {seed} --out {out}."""
    output: Distinct[StudyPath] = ()
    """The files that count, of those that the command leaves in {out}, or else in its working folder."""
    answer: Text | None = None
    """The field of the command's output that holds the answers."""
    allow: Distinct[Literal["gpu", "network"]] = ()
    """What this phase's cells may use. The network is never allowed near sealed data."""
    ports: Distinct[Annotated[Count, Field(lt=2**16)]] = ()
    """The TCP ports that `network` opens. Without it, 80 and 443."""

    @property
    def kind(self) -> PhaseKind:
        return next(filter(self._does, PHASE_KINDS))

    def _does(self, kind: PhaseKind) -> bool:
        return bool(getattr(self, "imports" if kind == "import" else kind))

    @property
    def data(self) -> str | None:
        return self.learn or self.probe

    @property
    def items(self) -> str | None:
        """The data set whose items its tables cover. Imported items that none lists go by the phase's name."""
        return (self.imports.data or self.name) if self.imports and self.imports.items else self.probe

    @property
    def runs_subject(self) -> bool:
        return self.kind in ("learn", "probe", "measure")

    @property
    def obligations(self) -> "ObligationsContract | None":
        """What the phase tests a system against. Only a `kind: obligations` contract has such a phase."""
        return None

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(map(self._does, PHASE_KINDS)) != 1:
            raise ValueError(f"a phase does one thing. Give exactly one of: {', '.join(PHASE_KINDS)}")
        for key, kind in {
            "once": "learn",
            "show": "learn",
            "numbers": "probe",
            "stream": "probe",
            "choices": "probe",
        }.items():
            if getattr(self, key) and self.kind != kind:
                raise ValueError(f"`{key}` belongs to a {kind} phase. Remove it")
        if (self.command or self.allow) and not self.runs_subject:
            raise ValueError("`command` and `allow` belong to a learn, probe or measure phase")
        if self.command and self.stream:
            raise ValueError("a stream is carried by subject.py. Remove `command` or `stream`")
        if (self.output and not self.command) or (self.answer and not (self.command and self.probe)):
            raise ValueError("`output` goes with a `command`, and `answer` with that of a probe")
        if self.ports and "network" not in self.allow:
            raise ValueError("`ports` go with `allow: [network]`")
        if self.lesions and not self.stream:
            raise ValueError("`lesions` are made in the state that a stream carries. Add `stream: true`")
        if self.conditions and (self.once or not (self.runs_subject or self.imports)):
            raise ValueError("this phase runs once for the whole study. Remove `conditions`")
        return self


class FolderLesson(Phase):
    """A phase that learns from a data folder, and so from no data set."""

    @property
    def data(self) -> None:
        return None


class Score(Record):
    """One way to score an answer. `exact` and `contains` can be written as bare words."""

    match: Literal["exact", "contains"] | None = None
    tolerance: Annotated[Number, Field(ge=0)] | None = None
    function: Annotated[Text, Field(pattern=r"^[\w/]+\.py:\w+$")] | None = None
    range: tuple[Number, Number] | None = None
    """The least and greatest score that `function` can give."""
    against: Text = "expected"
    """The field that holds the answer to compare with."""

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value in ("exact", "contains"):
            return {"match": value}
        if ".py" in value:
            return {"function": value}
        hint = "There are also {tolerance: 0.01} and {function: scorer.py:score}"
        raise ValueError(f"{no_such('scorer', value, ['exact', 'contains'])} {hint}")

    @model_validator(mode="after")
    def _is_one_scorer(self) -> Self:
        if [self.match, self.tolerance, self.function].count(None) != 2:
            raise ValueError("give one of: exact, contains, {tolerance: 0.01}, {function: scorer.py:score}")
        if self.range and not (self.function and self.range[0] < self.range[1]):
            raise ValueError("`range` goes with `function`, as [least, greatest]")
        if self.function and self.against != "expected":
            raise ValueError("a function gets the whole row, so it needs no `against`. Remove it")
        return self


class Limits(Record):
    """What one cell may use."""

    time: Nanoseconds = 2 * 3600 * quantities.SECOND
    memory: ByteCount = 16 * 10**9
    threads: Annotated[Count, Field(le=1024)] = 1


class Fallback(Record):
    """A shorter seed list, registered ahead, and what may call it in."""

    seeds: Distinct[Seed] = Field(min_length=1)
    if_seed_exceeds: Nanoseconds | None = None
    if_crash: bool = False

    @model_validator(mode="after")
    def _has_a_trigger(self) -> Self:
        if not (self.if_seed_exceeds or self.if_crash):
            raise ValueError("say when it applies: `if_seed_exceeds: 15 min`, `if_crash: true`, or both")
        return self


class Dependency(Record):
    """A verdict of another study that this one rests on."""

    study: Text
    """Its folder or zip, relative to this study."""
    hypothesis: Text
    verdict: Text = "ACCEPT"
    blocks: Annotated[Distinct[Text], Field(min_length=1)] | None = None
    """The hypotheses here that rest on it. Without it, all."""


class Timestamps(Record):
    """An RFC 3161 authority that stamps what the PI signs."""

    url: Annotated[Text, Field(pattern=r"^https?://")]
    certificate: StudyPath
    """The authority's root certificate, in PEM."""


class Replay(Record):
    tolerance: Annotated[Number, Field(ge=0)] = 1e-6
    """How far a replayed number may lie from the recorded one, relative to its size where that is above 1."""


class Contract(AnalysisSpec):
    troth: Literal[1]
    kind: Literal["experiment"]
    name: Annotated[Text, Field(pattern=r"^\w[\w.-]{0,99}$")]
    title: Text | None = None
    notes: Distinct[Text] = ()
    """Statements that the report repeats, such as interpretations and known limits."""
    model: ModelSpec | None = None
    seeds: Distinct[Seed] = Field((0,), min_length=1)
    fallback: Fallback | None = None
    data: dict[Name, DataSpec] = Field(default_factory=dict)
    folders: dict[Name, Text] = Field(default_factory=dict)
    """Data folders that the subject may read, inside or outside the study. The freeze pins every file."""
    vocabulary: Annotated[tuple[Word, ...], OneIsList] = ()
    """Text that the subject is told, and may keep in its state, such as class names."""
    assets: Distinct[StudyPath] = ()
    """Files other than modules that the subject reads. They count as its code."""
    params: dict[Text, Value] = Field(default_factory=dict)
    """Params that every condition shares, unless it gives its own value."""
    conditions: dict[Name, Annotated[Condition, EmptyIsMapping]] = Field(min_length=1)
    phases: tuple[Phase, ...] = Field(min_length=1)
    score: Score = Score(match="exact")
    scores: dict[Name, Score] = Field(default_factory=dict)
    """Further scores, by name."""
    guards: Annotated[Guards, EmptyIsMapping] = Guards()
    limits: Limits = Limits()
    confinement: Literal["best", "required"] = "best"
    reveal: Literal["at_end", "never"] = "at_end"
    replay: Replay = Replay()
    log: Annotated[StudyPath, Field(pattern=r"\.md$")] | None = None
    """Where a copy of the Markdown report goes. {date} stands for the day of the report."""
    timestamps: Timestamps | None = None
    depends_on: dict[Name, Dependency] = Field(default_factory=dict)

    @field_validator("phases")
    @classmethod
    def _learn_from_folders(cls, phases: tuple[Phase, ...], known: ValidationInfo) -> tuple[Phase, ...]:
        folders = known.data.get("folders", {})
        return tuple(
            FolderLesson.model_construct(phase.model_fields_set, **vars(phase)) if phase.learn in folders else phase
            for phase in phases
        )

    @field_validator("data")
    @classmethod
    def _name_generated_rows(cls, data: dict[str, DataSpec]) -> dict[str, DataSpec]:
        """They are kept in the ledger. This is the name that messages and `troth unseal` give them."""
        return {
            name: spec.model_copy(update={"file": f"data/{name}.jsonl.gz"}) if spec.generate else spec
            for name, spec in data.items()
        }
