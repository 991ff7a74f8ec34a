"""Word pydantic's errors as a compiler would: what was expected, what was found, and the way out."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from troth.contracts.units import keys_of
from troth.errors import no_such
from troth.records.fields import Location, Problem
lazy from troth.contracts.written_keys import as_written_model

_EXPECTED = {
    "dict_type": "a mapping, as in {key: value}",
    "model_type": "a mapping, as in {key: value}",
    "tuple_type": "a list, as in [a, b]",
    "string_type": "text (quote it)",
    "string_too_short": "some text",
}


def explain(failure: ValidationError, root: type[BaseModel]) -> Iterator[Problem]:
    errors = failure.errors()
    locations = [tuple(part for part in error["loc"] if part != "[key]") for error in errors]
    parents = {location[:depth] for location in locations for depth in range(len(location))}
    for error, location in zip(errors, locations, strict=True):
        if not (error["type"] == "too_short" and location in parents):
            yield Problem(location, _message(error, location, root))


def _message(error: ErrorDetails, location: Location, root: type[BaseModel]) -> str:
    kind, context, value = error["type"], error.get("ctx", {}), error["input"]
    got = "nothing" if value is None else f"{value!r:.60}"

    if kind == "extra_forbidden":
        known = _fields_at(location[:-1], as_written_model(root))  # those of every unit, so this key may be one
        return no_such("such key as", str(location[-1]), (key for key in known if key != location[-1]))
    if kind == "missing":
        return "this key is required. Add it." if isinstance(location[-1], str) else "the list is too short."
    if kind == "value_error":
        return str(context["error"]).rstrip(".") + "."
    if kind == "too_short":
        return f"give at least {context['min_length']}."
    if kind == "string_pattern_mismatch":
        return f"{got} has the wrong form. It must match {context['pattern']}"
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, but found {got}."
    return f"{error['msg'].replace('Input should be', 'expected').split(', unable')[0]}, but found {got}."


def _fields_at(location: Location, root: type[BaseModel]) -> list[str]:
    """The keys that the mapping at `location` may have."""
    model: type[BaseModel] | None = root
    for part in location:
        by_key = {field.alias or name: field for name, field in model.model_fields.items()} if model else {}
        if part in by_key:
            model = _model_in(by_key[str(part)].annotation)
    return keys_of(model) if model else []


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
