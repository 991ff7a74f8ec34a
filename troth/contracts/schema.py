"""The keys of a contract. Those of a phase kind, scorer, guard or back end are with that unit."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from troth.auditors.guards.base import Guard
from troth.auditors.scorers.base import Scorer
from troth.contracts.analysis_schema import AnalysisSpec
from troth.contracts.condition_schema import Condition
from troth.contracts.looks import Looks
from troth.contracts.units import Chosen, choose_backend, choose_guards, choose_phase, choose_scorer
from troth.records.fields import (
    Count,
    Distinct,
    EmptyIsMapping,
    Name,
    Number,
    OneIsList,
    Seed,
    Settings,
    StudyPath,
    Text,
    Value,
    also,
)
from troth.records.plan import Acceptable, PhaseSettings
from troth.records.quantities import SECOND, ByteCount, Nanoseconds

if TYPE_CHECKING:
    from troth.runners.backends.base import ModelBackend
else:
    ModelBackend = Settings


def _without_last_slash(path: Any) -> Any:
    return path.removesuffix("/") if isinstance(path, str) else path


class DataSpec(Settings):
    file: Annotated[StudyPath, BeforeValidator(_without_last_slash)] = ""
    """A path inside the study: JSON Lines, JSON, CSV, TSV, Parquet, Arrow, xlsx, or a folder that `datasets` saved."""
    generate: Annotated[Text, Field(pattern=r"^([\w/]+\.py|[\w.]+):\w+$")] | None = None
    """In place of a file, the PI's generator: FILE.py:FUNCTION, or MODULE:FUNCTION for an installed one."""
    params: dict[Text, Value] = Field(default_factory=dict)
    """What the generator gets beside its seed."""
    sealed: bool = False
    """Encrypt the file at the freeze."""
    public: bool = False
    """Admit that sealed rows could have been read elsewhere, in git history for one. They are published at the end."""
    reused: bool = False
    """Admit that an earlier study opened some of these sealed rows. The report counts the uses."""
    independent: bool = False
    """Refuse code whose answer to one sealed item depends on the other items."""
    overlaps: Distinct[Name] = ()
    """The data sets that may share inputs with this sealed one."""
    columns: dict[Literal["id", "input", "expected"], Text] = Field(default_factory=dict)
    """The file's own names for the three standard fields."""
    cluster: Text | None = None
    """The field whose equal values mark items that are not independent."""

    def refuse_conflicts(self) -> None:
        if bool(self.file) == bool(self.generate):
            raise ValueError("give either `file: data/NAME.jsonl` or `generate: FILE.py:FUNCTION`")
        if (self.reused or self.independent) and not self.sealed:
            raise ValueError("`reused` and `independent` are for sealed data. Add `sealed: true`, or remove them")
        if self.params and not self.generate:
            raise ValueError("`params` are for a generator. Remove them")


class SealedFolder(Settings):
    """A folder of files that a sealed data set's rows name, such as images."""

    path: Annotated[StudyPath, BeforeValidator(_without_last_slash)]
    """Inside the study. The freeze encrypts its files, and removes them."""
    sealed: Literal[True] | Name
    """That data set's name, or `true` if there is only one."""


class Word(Settings):
    """A piece of the public vocabulary: some text, or {from: DATA.FIELD} for every value of a field."""

    text: Text | None = None
    """Text that the subject is told."""
    source: Text | None = Field(None, alias="from")
    """DATA.FIELD, for every value of that field."""


def _word(value: Any) -> Any:
    if isinstance(value, dict) and len(value) != 1:
        raise ValueError("give some text, or {from: DATA.FIELD}")
    return value if isinstance(value, dict) else {"text": value}


class Limits(Settings):
    """What one cell may use."""

    time: Nanoseconds = 2 * 3600 * SECOND
    """With a unit: 2 h."""
    memory: ByteCount = 16 * 10**9
    """With a unit: 16 GB."""
    threads: Annotated[Count, Field(le=1024)] = 1
    """For each cell."""


class Fallback(Settings):
    """A shorter seed list, registered ahead, and what may call it in."""

    seeds: Distinct[Seed] = Field(min_length=1)
    """The shorter list."""
    if_seed_exceeds: Nanoseconds | None = None
    """Use it if one seed takes longer than this: 15 min."""
    if_crash: bool = False
    """Use it if a cell crashes."""

    def refuse_conflicts(self) -> None:
        if not (self.if_seed_exceeds or self.if_crash):
            raise ValueError("say when it applies: `if_seed_exceeds: 15 min`, `if_crash: true`, or both")


class Dependency(Settings):
    """A verdict of another study that this one rests on."""

    study: Text
    """Its folder or zip, relative to this study."""
    hypothesis: Text
    """Its hypothesis."""
    verdict: Text = "ACCEPT"
    """The verdict that this study needs it to have."""
    blocks: Annotated[Distinct[Text], Field(min_length=1)] | None = None
    """The hypotheses here that rest on it. Without it, all."""


class Timestamps(Settings):
    """An RFC 3161 authority that stamps what the PI signs."""

    url: Annotated[Text, Field(pattern=r"^https?://")]
    """The authority's address."""
    certificate: StudyPath
    """The authority's root certificate, in PEM."""


class Replay(Settings):
    tolerance: Annotated[Number, Field(ge=0)] = 1e-6
    """How far a replayed number may lie from the recorded one, relative to its size if that is above 1."""


class StudyKeys(Settings):
    """The keys that every kind of contract has."""

    troth: Literal[1]
    """The version of the contract's language: 1."""
    name: Annotated[Text, Field(pattern=r"^\w[\w.-]{0,99}$")]
    """A short name with no spaces."""
    title: Text | None = None
    """The question, in a line."""
    notes: Distinct[Text] = ()
    """Statements that the report repeats, such as interpretations and known limits."""
    model: Annotated[Chosen[ModelBackend] | None, PlainValidator(choose_backend)] = None
    """The model that answers. The freeze pins it."""
    seeds: Distinct[Seed] = Field((0,), min_length=1)
    """Distinct whole numbers. Each phase runs once for every seed."""
    assets: Distinct[StudyPath] = ()
    """Files other than modules that the subject reads. They count as its code."""
    limits: Limits = Limits()
    """The time, memory and threads that one cell may use."""
    confinement: Literal["best", "required"] = "best"
    """`required` refuses to run where workers cannot be fully confined."""
    accept: Annotated[Distinct[Acceptable], OneIsList] = ()
    """What is no deviation here: `unconfined` workers, a `cluster`, or answers that depend on the `phase_name`."""
    replay: Replay = Replay()
    """How closely an auditor's replay must match the record."""
    timestamps: Timestamps | None = None
    """An RFC 3161 authority that stamps what the PI signs."""


ChosenScorer = Annotated[Chosen[Scorer], PlainValidator(choose_scorer)]


class Contract(AnalysisSpec, StudyKeys):
    kind: Literal["experiment"]
    """`experiment` tests hypotheses. `obligations` tests a system's memory over time."""
    fallback: Fallback | None = None
    """A shorter seed list, registered ahead, and what may call it in. Its use is a deviation."""
    looks: Looks | None = None
    """Where the referee looks at the results before the end, and stops if every hypothesis is decided."""
    data: dict[Name, DataSpec] = Field(default_factory=dict)
    """The data sets, by name."""
    folders: dict[Name, Text | SealedFolder] = Field(default_factory=dict)
    """Data folders that the subject may read, inside or outside the study. The freeze pins every file.

    A sealed one is written {path: data/test, sealed: true}."""
    vocabulary: Annotated[tuple[Annotated[Word, also(_word, {"type": ["string", "number"]})], ...], OneIsList] = ()
    """Text that the subject is told, and may keep in its state, such as class names."""
    params: dict[Text, Value] = Field(default_factory=dict)
    """Params that every condition shares, unless it gives its own value."""
    conditions: dict[Name, Annotated[Condition, EmptyIsMapping]] = Field(min_length=1)
    """The conditions that are compared, by name."""
    phases: tuple[Annotated[Chosen[PhaseSettings], PlainValidator(choose_phase)], ...] = Field(min_length=1)
    """What happens, in order. Each phase does one thing."""
    score: ChosenScorer = Field(default_factory=lambda: choose_scorer("exact"))
    """How an answer is scored: exact, contains, normalised, number, letter, f1, rouge_l, or scorer.py:score."""
    scores: dict[Name, ChosenScorer] = Field(default_factory=dict)
    """Further scores, by name."""
    guards: Annotated[dict[str, Chosen[Guard]], PlainValidator(choose_guards)] = Field(default_factory=dict)
    """What the referee checks. A violation makes every hypothesis INVALID."""
    reveal: Literal["at_end", "on_request", "never"] = "on_request"
    """When sealed data is published: with the report, only if it is `public` or the PI asks, or `never`."""
    log: Annotated[StudyPath, Field(pattern=r"\.md$")] | None = None
    """Where a copy of the Markdown report goes. {date} stands for the day of the report."""
    depends_on: dict[Name, Dependency] = Field(default_factory=dict)
    """Verdicts of other studies that this one rests on."""
