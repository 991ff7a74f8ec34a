"""The phases that a contract had under Troth 0.1, with the columns that their cells recorded."""

from typing import Any

from troth.format1.contract import Contract1, Import1, Phase1, without_defaults
from troth.records.analysis import Column, Grade
from troth.records.canonical import digest
from troth.records.plan import PhasePlan, Plan
lazy from troth.phases.stream.spec import Lesions

Facts = dict[str, Any]
_OF_CODE = ("conditions", "command", "output", "allow", "ports")
_OF_A_PROBE = (*_OF_CODE, "probe", "numbers", "choices", "answer")
_KEYS = {
    "stream": (*_OF_A_PROBE, "stream", "lesions"),
    "probe": _OF_A_PROBE,
    "learn": (*_OF_CODE, "learn", "once", "show"),
    "measure": (*_OF_CODE, "measure"),
    "imports": ("imports", "conditions"),
    "signoff": ("signoff",),
    "gate": ("gate",),
    "calibrate": ("calibrate",),
}
_SHARE = Column("measured", True, 0, 1)


def phase_plans(contract: Contract1, plan: Plan) -> dict[str, PhasePlan]:
    written = (*contract.phases, *([Phase1(name="go", signoff=True)] if contract.signoff else []))
    phases = {phase.name: _phase(phase, contract, plan) for phase in written}
    return phases | ({"streams": _obligations(contract)} if contract.obligations else {})


def _phase(phase: Phase1, contract: Contract1, plan: Plan) -> PhasePlan:
    kind = next(kind for kind in _KEYS if getattr(phase, kind))
    settings = phase.model_dump(mode="json", by_alias=True, include={"name", *_KEYS[kind]})
    facts: Facts = {"name": phase.name, "method": f"{kind}/1", "settings": settings}
    if "conditions" in _KEYS[kind]:
        facts["conditions"] = plan.expand(phase.conditions)
    if "command" in _KEYS[kind]:
        calls = "command" if phase.command else "subject"
        facts |= {"cells": "once" if phase.once else "each", "calls": calls, "allow": phase.allow, "ports": phase.ports}
    if phase.learn:
        facts |= {
            "description": f"the subject learns from `{phase.learn}`",
            "columns": dict.fromkeys(("parameters", "bytes"), Column("measured", False, 0)),
            "data": None if phase.learn in plan.folders else phase.learn,
            "shown_fields": phase.show,
            "makes_state": True,
        }
    elif phase.probe:
        facts |= _probe(phase, settings, contract, plan)
    elif phase.measure:
        facts["description"] = "the subject declares numbers, which nobody checks"
        facts["columns"] = dict.fromkeys(phase.measure, Column("declared", False))
    elif phase.imports:
        facts |= _imports(phase, phase.imports, settings, plan)
    elif phase.signoff:
        facts |= {"description": "the run waits until the PI signs off the code and its states", "waits_for": "signoff"}
    else:
        description = "a gate" if phase.gate else "values are fixed for what follows"
        facts |= {"description": description, "gate": phase.gate, "calibrates": phase.calibrate}
    return PhasePlan(**facts)


def _probe(phase: Phase1, settings: Facts, contract: Contract1, plan: Plan) -> Facts:
    columns = {name: Column("measured", True, score.least, score.greatest) for name, score in plan.scores.items()}
    if any(condition.permute for condition in plan.conditions.values()):
        columns["as_taught"] = columns["score"]
    if phase.lesions:
        columns |= dict.fromkeys(Lesions.from_plan(settings["lesions"]).columns, columns["score"])
    columns |= {"abstained": _SHARE} if contract.model else {}
    columns |= {"confidence": _SHARE} if phase.choices else {}
    given = "streams" if phase.stream else "inputs"
    return {
        "description": f"the subject is given the {given} of `{phase.probe}`, and the referee scores",
        "columns": columns | dict.fromkeys(phase.numbers, Column("declared", True)),
        "data": phase.probe,
        "items": phase.probe,
        "scores_answers": True,
        "control": phase.lesions and phase.lesions.control,
        "needs": ("logprobs",) if phase.choices else (),
        "offers": ("carried_state",) if phase.stream else (),
    }


def _imports(phase: Phase1, spec: Import1, settings: Facts, plan: Plan) -> Facts:
    params = (name for condition in plan.expand(phase.conditions) for name in plan.conditions[condition].params)
    asked = (name for rule in spec.exclude.values() for name in rule)
    fields = sorted({*filter(None, [spec.condition]), spec.seed, *params, *asked})
    terms = digest([phase.name, without_defaults(spec, "exclude", "duplicates", "ranges"), fields])
    return {
        "method": "import/1",
        "settings": settings | {"importer": f"{spec.format}/1", "terms": terms},
        "description": "results that other tools declare are imported",
        "columns": {name: Column("declared", bool(spec.items), *spec.ranges.get(name, ())) for name in spec.numbers},
        "items": (spec.items if isinstance(spec.items, str) else phase.name) if spec.items else None,
        "waits_for": "results",
    }


def _obligations(contract: Contract1) -> PhasePlan:
    sizes, (longest, repeats) = contract.streams, (24, 1) if contract.model else (20_000, 3)
    streams = {"longest": sizes.longest or longest, "repeats": sizes.repeats or repeats}
    grades: dict[str, Grade] = {"checked": "measured", "wrong": "measured"}
    grades["late"] = "measured" if contract.model else "observed"
    terms = contract.model_dump(mode="json", include={"obligations", "events"})
    return PhasePlan(
        method="obligations/1",
        settings=terms | {"streams": streams, "of_model": contract.model is not None, "order": contract.streams_digest},
        description="the referee plays each seed's streams to the system",
        name="streams",
        cells="each",
        conditions=("system",),
        columns={
            f"{name}.{count}": Column(grades[count], False, 0) for name in contract.obligations for count in grades
        },
        calls="model" if contract.model else "subject",
        is_timed=True,
    )
