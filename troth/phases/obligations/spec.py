"""Obligations, and the events and streams that test them. Times are whole nanoseconds."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from troth.records import quantities
from troth.records.contract_text import SHORT_KEYS
from troth.records.fields import (
    Count,
    EmptyIsMapping,
    JsonSchema,
    Name,
    Number,
    Settings,
    Text,
    Value,
    only,
)
from troth.records.quantities import TIME_FORM, Nanoseconds, Period
from troth.systems.values import same_by_value

ANSWER = "answer"
"""The event name of a log's answers."""
LOG_COLUMNS = ("t", "event", "obligation", "value", "latency")


_FIDELITY_FORMS = "order, mode, {mode: [VALUES]}, verbatim, {mean: TOLERANCE} or {slope: TOLERANCE}"


# The JSON Schema of each short form.
_SCALAR = {"type": ["string", "number", "boolean"]}
_TOLERANCE = {"type": ["number", "string"], "exclusiveMinimum": 0}
_DETAILS = {"mean": _TOLERANCE, "slope": _TOLERANCE, "mode": {"type": ["array", "null"], "items": _SCALAR}}
_DETAILED = {
    "properties": _DETAILS | {"order": {"type": "null"}, "verbatim": {"type": "null"}},
    "additionalProperties": False,
}
_FIDELITY = {
    "anyOf": [
        {"enum": ["order", "mode", "verbatim"]},
        {"type": "object", "minProperties": 1, "maxProperties": 1, **_DETAILED},
    ]
}
_SELECTOR = {"type": ["string", "object"], "required": ["event"], "additionalProperties": _SCALAR}


def _with_short_keys(schema: JsonSchema) -> None:
    schema["properties"] |= {short: schema["properties"][full] for short, full in SHORT_KEYS.items()}
    schema["allOf"] = [{"oneOf": [{"required": [key]} for key in pair]} for pair in SHORT_KEYS.items()]
    del schema["required"]


def _scalar(value: object) -> object:
    if value is None or isinstance(value, list | dict):
        raise ValueError("expected one value: text, a number, true or false")
    return value


Scalar = Annotated[Value, only(_scalar, _SCALAR)]


class Fidelity(Settings):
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


class Selector(Settings):
    """The events of one name whose fields have the given values."""

    event: Text
    conditions: dict[Text, Scalar] = Field(default_factory=dict)

    def picks(self, row: dict[str, Any]) -> bool:
        return row["event"] == self.event and all(
            same_by_value(row.get(key), wanted) for key, wanted in self.conditions.items()
        )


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


class Obligation(Settings):
    model_config = ConfigDict(json_schema_extra=_with_short_keys)

    duration: Annotated[int | None, only(_duration, {"anyOf": [TIME_FORM, {"const": "episode"}]})]
    """How far back events count: 400 ms, or `episode` for no far edge."""
    fidelity: Annotated[Fidelity, only(_fidelity, _FIDELITY)]
    """What is kept of them: order, mode, verbatim, {mean: TOLERANCE} or {slope: TOLERANCE}."""
    update: Annotated[Selector, only(_selector, _SELECTOR)]
    """The events that count: a name, or {event: NAME, FIELD: VALUE}."""
    reset: Annotated[Selector | None, only(lambda given: None if given == "rolling" else _selector(given), _SELECTOR)]
    """The event that clears the memory, or `rolling` for none."""
    latency: Annotated[int, only(_span, TIME_FORM)]
    """How soon the answer is due: 20 ms."""

    def is_reset_by(self, row: dict[str, Any]) -> bool:
        return self.reset is not None and self.reset.picks(row)


class EventSpec(Settings):
    """One kind of event that the system sees."""

    every: Nanoseconds | None = None
    """The time between events: 2 s."""
    rate: Period | None = None
    """How often they come: 20 Hz."""
    values: tuple[Scalar, ...] = ()
    """The values that they can have."""
    range: tuple[Number, Number] | None = None
    """For numbers, [LOW, HIGH]."""
    fields: dict[Text, Annotated[tuple[Scalar, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """The values that each further field can take."""

    def refuse_conflicts(self) -> None:
        if self.every and self.rate:
            raise ValueError("give `every` or `rate`, not both")
        if self.values and self.range:
            raise ValueError("give `values` or `range`, not both")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("write the range as [LOW, HIGH], with LOW below HIGH")
        if reserved := set(self.fields) & set(LOG_COLUMNS):
            raise ValueError(f'"{min(reserved)}" is a column of every log. Give the field another name')

    @property
    def period(self) -> int | None:
        return self.every or self.rate


class Mechanism(Settings):
    """How the system says that it keeps one obligation."""

    kind: Literal["buffer", "state", "decay", "trace", "transcript"]
    """The kind of memory."""
    window: Count | None = None
    """The samples that a buffer holds."""
    factor: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """What a decay or a trace keeps at each sample."""
    time_constant: Nanoseconds | None = None
    """What the factor is meant to give. By default, the obligation's duration."""

    def refuse_conflicts(self) -> None:
        if (self.kind == "buffer") != (self.window is not None):
            raise ValueError("a buffer, and only a buffer, takes `window: SAMPLES`")
        if (self.factor or self.time_constant) and self.kind not in ("decay", "trace"):
            raise ValueError("only a decay or a trace takes `factor` and `time_constant`")


class StreamSizes(Settings):
    """How much is played to a system. The defaults are smaller for a model, which reads it all at each question."""

    longest: Annotated[int, Field(strict=True, ge=8, le=1_000_000)] | None = None
    """About the most updates in one stream."""
    repeats: Annotated[Count, Field(le=100)] | None = None
    """How often each short attack is made, with new values."""


class ObligationTerms(Settings):
    obligations: dict[Name, Obligation] = Field(min_length=1)
    """What the system must remember, by name: duration, fidelity, update, reset and latency."""
    events: dict[Text, Annotated[EventSpec, EmptyIsMapping]] = Field(default_factory=dict)
    """The events that the system sees, by name. Streams are made from them."""
    streams: StreamSizes = StreamSizes()
    """How much is played to the system."""

    @property
    def tests_model(self) -> bool:
        raise NotImplementedError

    @property
    def longest(self) -> int:
        return self.streams.longest or (24 if self.tests_model else 20_000)

    @property
    def repeats(self) -> int:
        return self.streams.repeats or (1 if self.tests_model else 3)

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


class PlannedObligations(ObligationTerms):
    """As a plan stores them."""

    of_model: bool

    @property
    def tests_model(self) -> bool:
        return self.of_model
