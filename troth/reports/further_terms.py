"""The settings that a pre-registration lists by key, so that none is dropped for want of a sentence."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from troth.contracts.phase import compiler_of
from troth.contracts.schema import Contract, DataSpec
from troth.records.fields import Location, dotted
from troth.records.plan import SCORE, Plan, Unit
from troth.records.quantities import time_text
from troth.registry import BACKENDS, SCORERS, Registry
from troth.reports.phase import reporters_of

_EMPTY: tuple[Any, ...] = (None, [], {})


class Term(NamedTuple):
    key: str
    value: str
    meaning: str


def further_terms(plan: Plan) -> Iterator[Term]:
    stored = plan.model_dump(mode="json", exclude={"analysis"})
    stored["limits"] |= {"time": time_text(plan.limits.time), "memory": f"{plan.limits.memory:,} B"}
    if plan.fallback and plan.fallback.if_seed_exceeds:
        stored["fallback"]["if_seed_exceeds"] = time_text(plan.fallback.if_seed_exceeds)
    keys = ("vocabulary", "assets", "limits", "confinement", "replay", "fallback", "depends_on", "timestamps", "log")
    yield from _terms((), {key: stored[key] for key in keys}, Contract)
    for name, data in stored["data"].items():
        yield from _terms(("data", name), {key: data[key] for key in ("params", "overlaps", "columns")}, DataSpec)
    if plan.model:
        yield from _terms(("model",), plan.model.settings, _built_in(BACKENDS, plan.model))
    for name, score in plan.scores.items():
        yield from _terms((name,) if name == SCORE else ("scores", name), score.settings, _built_in(SCORERS, score))
    for index, reporter in enumerate(reporters_of(plan)[: len(plan.written_phases)]):
        settings = {key: value for key, value in reporter.terms().items() if key != "name" and value is not False}
        yield from _terms(("phases", index), settings, compiler_of(reporter.phase.method).settings_type)
    in_words = ("interval", "for_each", "metrics", "families", "hypotheses", "conclusions", "exploratory")
    yield from _terms(
        (), {key: value for key, value in plan.analysis.settings.items() if key not in in_words}, Contract
    )


def _built_in(registry: Registry[Any], unit: Unit) -> type[BaseModel] | None:
    """A record never makes Troth import a plug-in."""
    return None if unit.plugin or unit.method not in registry.built_in else registry.load(unit.method)


def _terms(at: Location, settings: Mapping[str, Any], keys: type[BaseModel] | None) -> Iterator[Term]:
    meanings = {field.alias or name: field.description for name, field in keys.model_fields.items()} if keys else {}
    for key, value in without_empty(settings).items():
        yield Term(dotted((*at, key)), as_written(value), meanings.get(key) or "")


def without_empty(settings: Any) -> Any:
    if isinstance(settings, list):
        return list(map(without_empty, settings))
    if isinstance(settings, Mapping):
        return {key: without_empty(value) for key, value in settings.items() if value not in _EMPTY}
    return settings


def as_written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
