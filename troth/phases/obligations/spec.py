"""The typed form of an obligations contract. Times are whole nanoseconds."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from troth.contracts.schema import Limits, ModelSpec, Replay, Timestamps
from troth.records import quantities
from troth.records.fields import (
    Count,
    Distinct,
    EmptyIsMapping,
    Name,
    Nanoseconds,
    Number,
    Record,
    Seed,
    StudyPath,
    Text,
    Value,
)
from troth.systems.values import same

ANSWER = "answer"
"""The event name of a log's answers."""
LOG_COLUMNS = ("t", "event", "obligation", "value", "latency")
SHORT_FORMS = {"d": "duration", "f": "fidelity", "u": "update", "r": "reset", "l": "latency"}

_FIDELITY_FORMS = "order, mode, {mode: [VALUES]}, verbatim, {mean: TOLERANCE} or {slope: TOLERANCE}"


def _scalar(value: object) -> object:
    if value is None or isinstance(value, list | dict):
        raise ValueError("expected one value: text, a number, true or false")
    return value


Scalar = Annotated[Value, BeforeValidator(_scalar)]


class Fidelity(Record):
    kind: Literal["order", "mode", "verbatim", "mean", "slope"]
    tolerance: Number = 0
    categories: tuple[Scalar, ...] = ()

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("mean", "slope")

    @property
    def is_latest(self) -> bool:
        return self.kind in ("mode", "verbatim")


def _fidelity(written: object) -> dict[str, Any]:
    kind, detail = next(iter(written.items())) if isinstance(written, dict) and len(written) == 1 else (written, None)
    if not isinstance(kind, str):
        raise ValueError(f"write one of {_FIDELITY_FORMS}")
    if kind in ("mean", "slope"):
        if isinstance(detail, bool) or not isinstance(detail, int | float) or detail <= 0:
            raise ValueError(f"{kind} needs a tolerance above zero, as in {{{kind}: 0.01}}")
        return {"kind": kind, "tolerance": detail}
    if kind not in ("order", "mode", "verbatim"):
        raise ValueError(f'no fidelity "{kind}". Write one of {_FIDELITY_FORMS}')
    if detail is None:
        return {"kind": kind}
    if kind != "mode" or not isinstance(detail, list) or not detail:
        raise ValueError(f"write one of {_FIDELITY_FORMS}")
    return {"kind": kind, "categories": [_scalar(category) for category in detail]}


class Selector(Record):
    """The events of one name whose fields have the given values."""

    event: Text
    conditions: dict[Text, Scalar] = Field(default_factory=dict)

    def picks(self, row: dict[str, Any]) -> bool:
        return row["event"] == self.event and all(same(row.get(key), own) for key, own in self.conditions.items())


def _selector(written: object) -> dict[str, Any]:
    given = dict(written) if isinstance(written, dict) else {"event": written}
    if not isinstance(event := given.pop("event", None), str):
        raise ValueError("name an event, as in `command` or {event: command, authorised: true}")
    if event == ANSWER:
        raise ValueError(f'"{ANSWER}" marks the answers in a log. Give the event another name')
    if event == "rolling":
        raise ValueError('"rolling" stands alone, as `reset: rolling`. Name an event here')
    if reserved := {"t", "obligation", "latency", "line"} & set(given):
        raise ValueError(f'"{min(reserved)}" cannot select events. Use a field of your own')
    return {"event": event, "conditions": {field: _scalar(value) for field, value in given.items()}}


def _duration(written: object) -> int | None:
    try:
        return None if written == "episode" else _span(written)
    except ValueError as error:
        raise ValueError(f"{error}. For a window with no far edge, write episode") from None


def _span(written: object) -> int:
    if (amount := quantities.nanoseconds(written)) > 36_500 * 86_400 * quantities.SECOND:
        raise ValueError("must be under a hundred years")
    return amount


class Obligation(Record):
    duration: Annotated[int | None, BeforeValidator(_duration)]
    """None for `episode`."""
    fidelity: Annotated[Fidelity, BeforeValidator(_fidelity)]
    update: Annotated[Selector, BeforeValidator(_selector)]
    reset: Annotated[Selector | None, BeforeValidator(lambda given: None if given == "rolling" else _selector(given))]
    """None for `rolling`."""
    latency: Annotated[int, BeforeValidator(_span)]

    def is_reset_by(self, row: dict[str, Any]) -> bool:
        return self.reset is not None and self.reset.picks(row)


class EventSpec(Record):
    """One kind of event that the system sees."""

    every: Nanoseconds | None = None
    rate: Annotated[int, BeforeValidator(quantities.period)] | None = None
    """Held as the time between events, like `every`."""
    values: tuple[Scalar, ...] = ()
    range: tuple[Number, Number] | None = None
    fields: dict[Text, Annotated[tuple[Scalar, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """The values that each further field can take."""

    @model_validator(mode="after")
    def _one_of_each(self) -> "EventSpec":
        if self.every and self.rate:
            raise ValueError("give `every` or `rate`, not both")
        if self.values and self.range:
            raise ValueError("give `values` or `range`, not both")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("write the range as [LOW, HIGH], with LOW below HIGH")
        if reserved := set(self.fields) & set(LOG_COLUMNS):
            raise ValueError(f'"{min(reserved)}" is a column of every log. Give the field another name')
        return self

    @property
    def period(self) -> int | None:
        return self.every or self.rate


class Mechanism(Record):
    """How the system says that it keeps one obligation."""

    kind: Literal["buffer", "state", "decay", "trace", "transcript"]
    window: Count | None = None
    """The samples that a buffer holds."""
    factor: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """What a decay or a trace keeps at each sample."""
    time_constant: Nanoseconds | None = None
    """What the factor is meant to give. By default, the obligation's duration."""

    @model_validator(mode="after")
    def _settings_fit_kind(self) -> "Mechanism":
        if (self.kind == "buffer") != (self.window is not None):
            raise ValueError("a buffer, and only a buffer, takes `window: SAMPLES`")
        if (self.factor or self.time_constant) and self.kind not in ("decay", "trace"):
            raise ValueError("only a decay or a trace takes `factor` and `time_constant`")
        return self


class StreamSizes(Record):
    """How much is played to a system. The defaults are smaller for a model, which reads it all at each question."""

    longest: Annotated[int, Field(strict=True, ge=8, le=1_000_000)] | None = None
    """About the most updates in one stream."""
    repeats: Annotated[Count, Field(le=100)] | None = None
    """How often each short attack is made, with new values."""


class ObligationsContract(Record):
    troth: Literal[1]
    kind: Literal["obligations"]
    name: Annotated[Text, Field(pattern=r"^\w[\w.-]{0,99}$")]
    title: Text | None = None
    obligations: dict[Name, Obligation] = Field(min_length=1)
    events: dict[Text, Annotated[EventSpec, EmptyIsMapping]] = Field(default_factory=dict)
    mechanisms: dict[Name, Mechanism] = Field(default_factory=dict)
    """By the obligation that each serves."""
    streams: StreamSizes = StreamSizes()
    model: ModelSpec | None = None
    """The system under test, in place of a subject."""
    signoff: bool = False
    """Have the PI sign off the code before it is tested."""
    seeds: Distinct[Seed] = Field((0,), min_length=1)
    notes: Distinct[Text] = ()
    assets: Distinct[StudyPath] = ()
    limits: Limits = Limits()
    confinement: Literal["best", "required"] = "best"
    replay: Replay = Replay()
    timestamps: Timestamps | None = None

    @field_validator("model")
    @classmethod
    def _has_no_adapter(cls, model: ModelSpec | None) -> ModelSpec | None:
        if model and model.adapter:
            raise ValueError("an adapter is learned, and a study of obligations learns nothing. Remove `adapter`")
        return model

    @property
    def longest(self) -> int:
        return self.streams.longest or (24 if self.model else 20_000)

    @property
    def repeats(self) -> int:
        return self.streams.repeats or (1 if self.model else 3)

    @property
    def selectors(self) -> list[Selector]:
        return [chosen for each in self.obligations.values() for chosen in (each.update, each.reset) if chosen]

    @property
    def fields(self) -> list[str]:
        """The further columns of a log that judging needs."""
        named = dict.fromkeys(field for selector in self.selectors for field in selector.conditions)
        return [field for field in named if field not in LOG_COLUMNS]

    def period(self, obligation: Obligation) -> int | None:
        """The time between an obligation's updates, where `events` gives it."""
        event = self.events.get(obligation.update.event)
        return event.period if event else None

    def plain_obligations(self) -> dict[str, dict[str, Any]]:
        """The obligations as JSON values, which is what `troth.systems` is built from."""
        return {name: obligation.model_dump(mode="json") for name, obligation in self.obligations.items()}
