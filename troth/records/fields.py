"""The base classes and field types that contracts and records are made of."""

import re
from collections import Counter
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, PlainSerializer

from troth.records import quantities
from troth.records.canonical import portable
from troth.records.yaml_reader import Location, spelling

T = TypeVar("T")


class Record(BaseModel):
    """A frozen value with no unknown keys and no NaN."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )


class Problem(NamedTuple):
    """Something wrong with a contract, at a key. Advice does not stop a freeze."""

    location: Location
    message: str
    advice: bool = False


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


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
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


def _empty_is_mapping(value: object) -> object:
    return {} if value is None else value


def _one_is_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


# json_schema.py knows each `before` validator by its function's name.
EmptyIsMapping = BeforeValidator(_empty_is_mapping)
OneIsList = BeforeValidator(_one_is_list)

Text = Annotated[str, BeforeValidator(spelling), Field(min_length=1)]
Name = Annotated[Text, AfterValidator(_name)]
StudyPath = Annotated[Text, AfterValidator(_inside_study)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(gt=0)]
Seed = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0, lt=2**64), PlainSerializer(portable, when_used="json")]
Nanoseconds = Annotated[int, BeforeValidator(quantities.nanoseconds)]
ByteCount = Annotated[int, BeforeValidator(quantities.byte_count)]
Value = Annotated[JsonValue, BeforeValidator(_plain)]
Distinct = Annotated[tuple[T, ...], OneIsList, AfterValidator(_distinct)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
