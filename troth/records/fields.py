"""The base classes and field types that contracts and records are made of."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)

from troth.records.canonical import portable

Location = tuple[str | int, ...]
JsonSchema = dict[str, Any]
_FROM_PLAN = object()


class Record(BaseModel):
    """A frozen value with no NaN. A field that only a newer Troth knows is passed over."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True)


class Settings(Record):
    """Part of a contract. People write it with short forms and defaults, and a plan stores it written out."""

    model_config = ConfigDict(extra="forbid")

    def refuse_conflicts(self) -> None:
        """Raise ValueError if keys do not go together. A plan that is frozen already is never asked."""

    @model_validator(mode="after")
    def _as_written(self, info: ValidationInfo) -> Self:
        if info.context is not _FROM_PLAN:
            self.refuse_conflicts()
        return self

    def written_out(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)

    @classmethod
    def from_plan(cls, settings: Mapping[str, Any]) -> Self:
        return cls.model_validate(settings, context=_FROM_PLAN, extra="ignore")


@dataclass(frozen=True)
class ShortForm:
    """Reads a value that people write in another form than a plan stores."""

    read: Callable[[Any], Any]
    schema: Callable[[JsonSchema], JsonSchema]
    """From the JSON Schema of the stored form to that of what people write."""

    def __call__(self, value: Any, info: ValidationInfo) -> Any:
        return value if info.context is _FROM_PLAN else self.read(value)


def also(read: Callable[[Any], Any], *forms: JsonSchema) -> BeforeValidator:
    """A value that can be written as it is stored, or in one of these forms."""
    return BeforeValidator(ShortForm(read, lambda stored: {"anyOf": [stored, *forms]} if forms else stored))


def only(read: Callable[[Any], Any], form: JsonSchema) -> BeforeValidator:
    """A value that is written in this form alone."""
    return BeforeValidator(ShortForm(read, lambda _: form))


class Problem(NamedTuple):
    """Something wrong with a contract, at a key. Advice does not stop a freeze."""

    location: Location
    message: str
    advice: bool = False
    missing: Location = ()
    """The part of the contract whose absence is the cause, if that is what is wrong."""


def dotted(location: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")


def spelling(value: object) -> object:
    """A number as it was typed in YAML, for keys that hold text such as a revision. Other values pass through."""
    return getattr(value, "spelling", value)


def _as_text(value: Any) -> object:
    if spelling(value) is not value:
        value.is_text = True  # so that the contract's identity follows its spelling too
    return spelling(value)


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", text):
        raise ValueError(f'"{text}" cannot stand in an expression. Use letters, digits and _, and begin with a letter')
    return text


def _inside_study(path: str) -> str:
    parts = [part for part in path.replace("\\", "/").split("/") if part != "."]
    if not parts or "" in parts or ".." in parts or ":" in parts[0] or not path.isprintable():
        raise ValueError(f"{path!r} must be a path inside the study's folder, such as data/holdout.jsonl")
    return "/".join(parts)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _distinct[T](values: tuple[T, ...]) -> tuple[T, ...]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is listed twice. Keep one")
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if spelling(value) is value:
        return value
    return int(value) if isinstance(value, int) else float(value)


def _one_or_many(many: JsonSchema) -> JsonSchema:
    return {"anyOf": [many, {"type": "string", "allOf": [many.get("items") or {}]}]}


EmptyIsMapping = also(lambda value: {} if value is None else value, {"type": "null"})
OneIsList = BeforeValidator(ShortForm(lambda value: [value] if isinstance(value, str) else value, _one_or_many))
_AsTyped = BeforeValidator(ShortForm(_as_text, lambda text: text | {"type": ["string", "number"]}))

Text = Annotated[str, _AsTyped, Field(min_length=1)]
Name = Annotated[Text, AfterValidator(_name), Field(json_schema_extra={"pattern": r"^[A-Za-z_]\w{0,99}$"})]
StudyPath = Annotated[Text, AfterValidator(_inside_study)]
Number = Annotated[float, also(_not_boolean)]
Count = Annotated[int, also(_not_boolean), Field(gt=0)]
Seed = Annotated[int, also(_not_boolean), Field(ge=0, lt=2**64), PlainSerializer(portable, when_used="json")]
Value = Annotated[JsonValue, only(_plain, {})]
T = TypeVar("T")
Distinct = Annotated[tuple[T, ...], OneIsList, AfterValidator(_distinct)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Stored = Annotated[str, Field(pattern=r"^[0-9a-f]{64}\.((json|safetensors)(\.sealed)?|age|txt|gz)$")]
"""The name of a file in ledger/evidence: its SHA-256 and a suffix."""
Method = Annotated[str, Field(pattern=r"^[^/]+/[0-9]{1,9}$")]
"""NAME/VERSION, as troth/registry.py lists them."""
