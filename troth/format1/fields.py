"""The types that the keys of a Troth 0.1 contract share."""

from typing import Annotated, TypeVar

from pydantic import BeforeValidator

from troth.records.fields import Distinct, EmptyIsMapping, Text, Value

Texts = Distinct[Text]
Params = dict[Text, Value]
Range = tuple[float, float]
T = TypeVar("T")
OrEmpty = Annotated[T, EmptyIsMapping]


def short_form(key: str, kind: type | tuple[type, ...]) -> BeforeValidator:
    """A value of this type stands for a mapping with one key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, kind) else value)
