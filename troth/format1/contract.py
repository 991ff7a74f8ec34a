"""The keys of a contract as Troth 0.1 read them, with its defaults and its names for them.

This repeats today's schema on purpose: that one moves on, and this one must not. It checks nothing, since a contract
was checked when it was frozen.
"""

import json
from functools import cached_property, lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from troth.format1.analysis import Analysis1
from troth.format1.fields import OrEmpty, Params, Range, Texts, short_form
from troth.phases.command.arguments import split_command
from troth.records.canonical import sha256
from troth.records.contract_text import read_contract_text
from troth.records.fields import Distinct, OneIsList, Record, Seed, StudyPath, Text, Value
from troth.records.quantities import SECOND, ByteCount, Bytes, Nanoseconds, Period, nanoseconds


class Adapter1(Record):
    rank: int
    alpha: float
    modules: Texts
    layers: Distinct[int] | None = None
    conditions: Texts | None = None


class Model1(Record):
    id: Text
    in_place_of: Text | None = None
    revision: Text | None = None
    system: Text | None = None
    max_new_tokens: int = 32
    dtype: str = "float32"
    batch_size: int = 32
    adapter: Adapter1 | None = None


class Data1(Record):
    file: StudyPath = ""
    generate: Text | None = None
    params: Params = {}
    sealed: bool = False
    public: bool = False
    overlaps: Texts = ()
    columns: dict[str, Text] = {}
    cluster: Text | None = None


class Word1(Record):
    text: Text | None = None
    source: Text | None = Field(None, alias="from")


class Swap1(Record):
    tensors: Texts
    donor: Text
    next_seed: bool = False


class Condition1(Record):
    params: Params = {}
    sweep: dict[Text, tuple[Value, ...]] = {}
    permute: Texts = ()
    state_of: Text | None = None
    zero: Texts = ()
    swap: Swap1 | None = None


def _numbers(value: Any) -> Any:
    return value if isinstance(value, dict) else {name: name for name in ([value] if isinstance(value, str) else value)}


class Import1(Record):
    source: Text = Field(alias="from")
    format: str = "table"
    experiment: Text | None = None
    task: Text | None = None
    numbers: Annotated[dict[Text, Text], BeforeValidator(_numbers)]
    ranges: dict[Text, Range] = {}
    items: int | Text | None = None
    item: Text | None = None
    condition: Text | None = None
    seed: Text = "seed"
    run: Text | None = None
    started: Text = "started"
    timezone: Text | None = None
    exclude: dict[Text, Params] = {}
    duplicates: str | None = None


class Choices1(Record):
    among: Texts | None = None
    fields: Texts | None = None
    normalise: str = "none"
    before: str = ""
    after: str = ""


class Stream1(Record):
    every: int | None = None


class Lesions1(Record):
    channels: Texts
    by: Texts = ("zero", "mean", "resample")
    within: Texts = ()
    matched: Text | None = None
    control: Text | None = None
    restore: str | None = None


class Phase1(Record):
    name: Text
    conditions: Texts | None = None
    command: Annotated[tuple[str, ...], BeforeValidator(split_command)] = ()
    output: Distinct[StudyPath] = ()
    allow: Texts = ()
    ports: Distinct[int] = ()
    learn: Text | None = None
    once: bool = False
    show: Texts | None = None
    probe: Text | None = None
    numbers: Texts = ()
    choices: Annotated[Choices1, short_form("among", list)] | None = None
    answer: Text | None = None
    stream: Annotated[Stream1, BeforeValidator(lambda value: {} if value is True else value)] | None = None
    lesions: Lesions1 | None = None
    measure: Texts = ()
    imports: Import1 | None = Field(None, alias="import")
    signoff: bool = False
    gate: Text | None = None
    calibrate: dict[Text, Text] = {}


def _score(value: Any) -> Any:
    return {"function" if ".py" in value else "match": value} if isinstance(value, str) else value


class Score1(Record):
    match: str | None = None
    tolerance: float | None = None
    function: Text | None = None
    range: Range | None = None
    against: Text = "expected"


class Guard1(Record):
    conditions: Texts | None = None


class Allowance1(Record):
    tensors: Texts = ()
    layers: Texts = ()
    reset_every: int | None = None


class FrozenModel1(Guard1):
    may_change: dict[Text, Allowance1] = {}


class BannedContent1(Guard1):
    sources: Texts = Field(alias="from")
    allow: Texts = ()


class FixedWidth1(Guard1):
    shape: tuple[int, ...] | None = None
    width: int | None = None


class StateBudget1(Guard1):
    parameters: int | None = None
    bytes: Bytes | None = None


class FrozenState1(Guard1):
    tensors: Texts


class CarriedBudget1(Guard1):
    numbers: int | None = None
    bytes: Bytes | None = None
    values: tuple[int, int] | None = None


class Guards1(Record):
    frozen_model: OrEmpty[FrozenModel1 | None] = None
    banned_content: OrEmpty[BannedContent1 | None] = None
    fixed_width: OrEmpty[FixedWidth1 | None] = None
    no_raw_traces: OrEmpty[Guard1 | None] = None
    state_budget: OrEmpty[StateBudget1 | None] = None
    frozen_state: OrEmpty[FrozenState1 | None] = None
    carried_budget: OrEmpty[CarriedBudget1 | None] = None


class Limits1(Record):
    time: Nanoseconds = 2 * 3600 * SECOND
    memory: ByteCount = 16 * 10**9
    threads: int = 1


class Fallback1(Record):
    seeds: Distinct[Seed]
    if_seed_exceeds: Nanoseconds | None = None
    if_crash: bool = False


class Dependency1(Record):
    study: Text
    hypothesis: Text
    verdict: Text = "ACCEPT"
    blocks: Texts | None = None


class Timestamps1(Record):
    url: Text
    certificate: StudyPath


class Replay1(Record):
    tolerance: float = 1e-6


def _fidelity(written: Any) -> Any:
    ((kind, detail),) = written.items() if isinstance(written, dict) else [(written, None)]
    return {"kind": kind} | ({"tolerance" if kind in ("mean", "slope") else "categories": detail} if detail else {})


class Fidelity1(Record):
    kind: str
    tolerance: float = 0
    categories: tuple[Value, ...] = ()


def _selector(written: Any) -> Any:
    given = dict(written) if isinstance(written, dict) else {"event": written}
    return None if written == "rolling" else {"event": given.pop("event"), "conditions": given}


class Selector1(Record):
    event: Text
    conditions: Params = {}


class Obligation1(Record):
    duration: Annotated[int | None, BeforeValidator(lambda span: None if span == "episode" else nanoseconds(span))]
    fidelity: Annotated[Fidelity1, BeforeValidator(_fidelity)]
    update: Annotated[Selector1, BeforeValidator(_selector)]
    reset: Annotated[Selector1 | None, BeforeValidator(_selector)]
    latency: Nanoseconds


class Event1(Record):
    every: Nanoseconds | None = None
    rate: Period | None = None
    values: tuple[Value, ...] = ()
    range: Range | None = None
    fields: dict[Text, tuple[Value, ...]] = {}


class StreamSizes1(Record):
    longest: int | None = None
    repeats: int | None = None


class Mechanism1(Record):
    kind: str
    window: int | None = None
    factor: float | None = None
    time_constant: Nanoseconds | None = None


class Contract1(Analysis1):
    """Of either kind."""

    name: Text
    title: Text | None = None
    notes: Texts = ()
    model: Model1 | None = None
    seeds: Distinct[Seed] = (0,)
    fallback: Fallback1 | None = None
    data: dict[Text, Data1] = {}
    folders: dict[Text, Text] = {}
    vocabulary: Annotated[tuple[Annotated[Word1, short_form("text", (str, int, float))], ...], OneIsList] = ()
    assets: Distinct[StudyPath] = ()
    params: Params = {}
    conditions: dict[Text, OrEmpty[Condition1]] = {"system": Condition1()}
    phases: tuple[Phase1, ...] = ()
    score: Annotated[Score1, BeforeValidator(_score)] = Score1(match="exact")
    scores: dict[Text, Annotated[Score1, BeforeValidator(_score)]] = {}
    guards: OrEmpty[Guards1] = Guards1()
    limits: Limits1 = Limits1()
    confinement: str = "best"
    reveal: str = "at_end"
    replay: Replay1 = Replay1()
    log: StudyPath | None = None
    timestamps: Timestamps1 | None = None
    depends_on: dict[Text, Dependency1] = {}
    obligations: dict[Text, Obligation1] = {}
    events: dict[Text, OrEmpty[Event1]] = {}
    streams: StreamSizes1 = StreamSizes1()
    mechanisms: dict[Text, Mechanism1] = {}
    signoff: bool = False

    @property
    def all_scores(self) -> dict[str, Score1]:
        return {"score": self.score, **self.scores}

    @cached_property
    def streams_digest(self) -> str:
        """Not of the canonical form: the order of obligations and events shapes the streams."""
        shaping = self.model_dump(mode="json", include={"obligations", "events", "streams"}, exclude_defaults=True)
        return sha256(json.dumps(shaping).encode())


@lru_cache(maxsize=8)
def read_contract(content: bytes) -> Contract1:
    contract = Contract1.model_validate(read_contract_text(content).tree)
    generated = {name: data for name, data in contract.data.items() if data.generate}
    named = {name: data.model_copy(update={"file": f"data/{name}.jsonl.gz"}) for name, data in generated.items()}
    is_timed = contract.model is not None and bool(contract.obligations)
    model = contract.model.model_copy(update={"batch_size": 1}) if contract.model and is_timed else contract.model
    return contract.model_copy(update={"data": contract.data | named, "model": model})


def without_defaults(section: BaseModel, *excluded: str) -> dict[str, Any]:
    """As format 1 digested a part of a contract."""
    return section.model_dump(mode="json", exclude_defaults=True, exclude=set(excluded))
