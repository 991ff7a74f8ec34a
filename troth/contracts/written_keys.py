"""A contract's keys with those of every registered unit in place, for the JSON Schema and for "Did you mean"."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model
from pydantic.fields import FieldInfo

from troth.contracts.phase import phase_kinds
from troth.contracts.units import DEFAULT_BACKEND
from troth.errors import UsageError
from troth.records.fields import EmptyIsMapping, JsonSchema, Name, Settings, also
from troth.registry import BACKENDS, GUARDS, SCORERS, Registry

Fields = dict[str, Any]


def as_written_model(contract: type[BaseModel]) -> type[BaseModel]:
    annotations = {name: kind for name, kind in _unit_annotations().items() if name in contract.model_fields}
    fields: Fields = {
        name: (kind, Field(... if known.is_required() else None, description=known.description))
        for name, kind in annotations.items()
        for known in [contract.model_fields[name]]
    }
    return create_model(contract.__name__, __base__=contract, **fields)


@cache
def _unit_annotations() -> Fields:
    scorers, backends = _usable(SCORERS), _usable(BACKENDS)
    words = [name for name, scorer in scorers.items() if not any(f.is_required() for f in scorer.model_fields.values())]
    match = (_one_of(scorers), Field(None, description="The scorer that compares the answer with `expected`."))
    backend = (_one_of(backends), Field(DEFAULT_BACKEND, description="The back end that runs the model."))
    short_forms: list[JsonSchema] = [{"enum": words}, {"type": "string", "pattern": r"\.py:\w+$"}]
    score = Annotated[_merged("Score", scorers.values(), {"match": match}), also(str, *short_forms)]  # type: ignore[valid-type]
    guards: Fields = {
        f"guard_{index}": (Annotated[guard, EmptyIsMapping], Field(None, alias=name, description=guard.__doc__))
        for index, (name, guard) in enumerate(_usable(GUARDS).items())
    }
    return {
        "model": _merged("Model", backends.values(), {"backend": backend}) | None,
        "phases": tuple[_merged("Phase", phase_kinds().values(), {}), ...],  # type: ignore[misc]
        "score": score,
        "scores": dict[Name, score],  # type: ignore[valid-type]
        "guards": Annotated[create_model("Guards", __base__=Settings, **guards), EmptyIsMapping],
    }


def _usable[S: Settings](registry: Registry[type[S]]) -> dict[str, type[S]]:
    """A plug-in that cannot be imported is no reason to stop a contract that does not name it."""
    units: dict[str, type[S]] = {}
    for name in registry.names():
        with suppress(UsageError):
            units |= {name: registry.load(*found)} if (found := registry.find(name)) else {}
    return units


def _one_of(names: Iterable[str]) -> Any:
    return Literal[tuple(names)]


def _merged(title: str, units: Iterable[type[Settings]], choice: Fields) -> Any:
    """The keys of any of these units. One is required only if all of them require it."""
    known: dict[str, list[FieldInfo]] = defaultdict(list)
    for unit in (units := list(units)):
        for name, key in unit.model_fields.items():
            known[name].append(key)
    fields: Fields = {}
    for name, (key, *others) in known.items():
        is_required = len(others) + 1 == len(units) and all(other.is_required() for other in (key, *others))
        default = ... if is_required else None if key.is_required() or key.default_factory else key.default
        fields[name] = (key.rebuild_annotation(), Field(default, alias=key.alias, description=key.description))
    return create_model(title, __base__=Settings, **choice | fields)
