"""Choose the registered unit that a part of a contract names, and read that part with the unit's own settings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import BaseModel, Field, create_model

from troth.auditors.guards.base import Guard
from troth.auditors.scorers.base import Scorer
from troth.contracts.phase import compiler_of, phase_kinds
from troth.errors import no_such
from troth.records.fields import EmptyIsMapping, Settings
from troth.records.plan import PhaseSettings
from troth.registry import BACKENDS, GUARDS, PHASE_KINDS, SCORERS, Registry, name_of

if TYPE_CHECKING:
    from troth.runners.backends.base import ModelBackend

DEFAULT_BACKEND = "transformers"


class Chosen[S: Settings]:
    def __init__(self, method: str, plugin: str | None, settings: S) -> None:
        self.method, self.plugin, self.settings = method, plugin, settings

    @property
    def fields(self) -> dict[str, Any]:
        """Those that every unit of a plan has."""
        summary = (type(self.settings).__doc__ or "").strip().partition("\n")[0]
        return {
            "method": self.method,
            "plugin": self.plugin,
            "settings": self.settings.written_out(),
            "description": summary,
        }


def _choose[S: Settings](registry: Registry[type[S]], name: object, written: object, hint: str = "") -> Chosen[S]:
    if not isinstance(name, str) or (found := registry.find(name)) is None:
        raise ValueError(f"{no_such(registry.kind, str(name), registry.names())} {hint}".rstrip())
    return Chosen(*found, registry.load(*found).model_validate(written))


def choose_scorer(written: object) -> Chosen[Scorer]:
    """A name, FILE.py:NAME, {match: NAME, ...}, or a mapping with a scorer's name among its keys."""
    if isinstance(written, str):
        written = {"function": written} if ".py" in written else {"match": written}
    hint = "There are also {tolerance: 0.01} and {function: scorer.py:score}"
    keys = {key: value for key, value in written.items() if value is not None} if isinstance(written, dict) else {}
    named = [str(keys.pop("match"))] if "match" in keys else list(filter(SCORERS.newest, keys))
    if len(named) != 1:
        raise ValueError(f"name one scorer, as in `exact` or {{match: contains}}. {hint}")
    return _choose(SCORERS, named[0], keys, hint)


def choose_backend(written: object) -> Chosen[ModelBackend] | None:
    if not isinstance(written, dict):
        return None if written is None else _choose(BACKENDS, DEFAULT_BACKEND, written)
    settings = {key: value for key, value in written.items() if key != "backend"}
    return _choose(BACKENDS, written.get("backend", DEFAULT_BACKEND), settings)


def choose_guards(written: object) -> dict[str, Chosen[Guard]]:
    """Built-in guards come first, in the registry's order, so that the order of keys plays no part."""
    written = {} if written is None else written
    order = [*map(name_of, GUARDS.built_in), *sorted(written)] if isinstance(written, dict) else []
    found = {name: unit for name in order if name in cast(Mapping[str, Any], written) and (unit := GUARDS.find(name))}
    fields: dict[str, Any] = {
        f"guard_{index}": (Annotated[GUARDS.load(*unit), EmptyIsMapping], Field(alias=name))
        for index, (name, unit) in enumerate(found.items())
    }
    section: type[Settings] = create_model("Guards", __base__=Settings, **fields)
    guards = dict(section.model_validate(written)).values()
    return {
        name: Chosen(method, plugin, guard)
        for (name, (method, plugin)), guard in zip(found.items(), guards, strict=True)
    }


def choose_phase(written: object) -> Chosen[PhaseSettings]:
    if not isinstance(written, dict):
        raise ValueError("expected a mapping, as in {name: final, probe: holdout}")
    methods = {key: method for key in written if (method := PHASE_KINDS.newest(key))}
    compilers = {key: compiler_of(method) for key, method in methods.items()}
    named = {
        key: kind for key, kind in compilers.items() if written[key] or (kind.refines and written[key] is not None)
    }
    refined = {kind.refines for kind in named.values()}
    kinds = {key: kind.settings_type for key, kind in named.items() if key not in refined and kind.settings_type}
    if len(kinds) != 1:
        plain = (name for name in phase_kinds() if not compiler_of(str(PHASE_KINDS.newest(name))).refines)
        raise ValueError(f"a phase does one thing. Give exactly one of: {', '.join(plain)}")
    ((kind, settings),), keys = kinds.items(), dict(written)
    for key in [key for key in written if key not in keys_of(settings)]:
        owners = [name for name, other in phase_kinds().items() if key in keys_of(other)]
        if owners and keys.pop(key):  # an empty one says nothing, and is dropped
            refining = [name for name in owners if compiler_of(str(PHASE_KINDS.newest(name))).refines == kind]
            advice = f"Add `{refining[0]}: true`, or remove it" if refining else "Remove it"
            raise ValueError(f"`{key}` belongs to a {' or '.join(owners)} phase, and this is a {kind} phase. {advice}")
    return Chosen(methods[kind], None, settings.model_validate(keys))


def keys_of(settings: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in settings.model_fields.items()]
