"""What the phases that run a study's code share in the compiler: commands, data folders and `allow`."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar

from troth.contracts.lint.references import unknown_data
from troth.contracts.phase import PhaseCompiler
from troth.errors import no_such
from troth.phases.command.arguments import CELL_PLACEHOLDERS, FILE_PLACEHOLDERS, placeholders
from troth.phases.command.spec import CodeSettings
from troth.records.fields import Location, Problem
from troth.records.plan import PhasePlan, Plan

_BUILT_IN = (*CELL_PLACEHOLDERS, *FILE_PLACEHOLDERS)


class CodeCompiler(PhaseCompiler):
    data_key: ClassVar[str] = ""
    """The key that names the phase's data."""

    def facts(self, settings: CodeSettings, plan: Plan) -> dict[str, Any]:
        return {
            "cells": "each",
            "conditions": plan.expand(settings.conditions),
            "calls": "command" if settings.command else "subject",
            "allow": settings.allow,
            "ports": settings.ports,
        }

    def lint(self, plan: Plan, phase: PhasePlan, at: Location) -> Iterator[Problem]:
        yield from unknown_data(plan, filter(None, [phase.data]), (*at, self.data_key))
        for name, folder in plan.sealed_folders.items():
            if not (folder.data in plan.data and plan.data[folder.data].sealed):
                message = "name the sealed data set whose rows these files belong to, as in `sealed: holdout`."
                yield Problem(("folders", name, "sealed"), message)
        for name in (name for name in (*plan.folders, *plan.sealed_folders) if name in (*_BUILT_IN, *plan.data)):
            yield Problem(("folders", name), f'"{name}" has a meaning already. Choose another name.')
        if "network" in phase.allow and (seen := _sealed_in_reach(plan, phase)):
            yield Problem((*at, "allow"), f"this phase sees {seen}, so it cannot have the network. Remove `network`.")
        if phase.calls == "command":
            yield from (*_command(plan, phase, (*at, "command")), *_idle_params(plan))


def taken_names(names: Iterable[str], taken: Collection[str], at: Location) -> Iterator[Problem]:
    return (Problem(at, f'"{name}" has a meaning already. Choose another name.') for name in names if name in taken)


def _idle_params(plan: Plan) -> Iterator[Problem]:
    filling = [phase for phase in plan.phases.values() if phase.columns]
    if all(phase.calls == "command" for phase in filling):
        used = {name for phase in filling for name in placeholders(phase.read(CodeSettings).command)}
        for name in dict.fromkeys(
            name for spec in plan.conditions.values() for name in spec.params if name not in used
        ):
            yield Problem(("conditions",), f"no command has {{{name}}}, so that param does nothing.", advice=True)


def _command(plan: Plan, phase: PhasePlan, at: Location) -> Iterator[Problem]:
    settings = phase.read(CodeSettings)
    used = placeholders(settings.command)
    if plan.model:
        yield Problem(at, "a script loads its own model. Remove `model`, and put the weights in one of the `folders`.")
    calibrated = [name for earlier in plan.before(phase.name) for name in earlier.calibrates]
    params = {name: plan.condition(name).params for name in plan.running(phase)}
    folders = [*plan.folders, *(name for name, folder in plan.sealed_folders.items() if folder.data == phase.data)]
    known = [*_BUILT_IN, *folders, *calibrated, *{name: 0 for given in params.values() for name in given}]
    unfit = {
        "rows": not (phase.makes_state and phase.data) and "only a phase that learns from a data set has {rows}.",
        "inputs": not phase.scores_answers and "only a probe has {inputs}.",
        "state": not any(p.makes_state for p in plan.before(phase.name)) and "no earlier phase learns a {state}.",
    }
    for name in used:
        if name not in known:
            yield Problem(
                at,
                f"{no_such('placeholder', name, known)} Write {{{{{name}}}}} for the text itself.",
                missing=("folders", name),
            )
        elif known.count(name) > 1:
            yield Problem(at, f"{{{name}}} has two meanings. Rename the param, folder or calibrated value.")
        elif reason := unfit.get(name):
            yield Problem(at, reason)
        elif name not in (*_BUILT_IN, *folders, *calibrated):
            for condition in [condition for condition, given in params.items() if name not in given][:1]:
                yield Problem(at, f'the condition "{condition}" has no param "{name}". Give it one.')
    if phase.data and (given := "rows" if phase.makes_state else "inputs") not in used:
        yield Problem(at, f"the command never gets {phase.data}. Add {{{given}}} where its script takes that file.")
    if phase.makes_state and "out" not in used and not settings.output:
        yield Problem(at, "say where the script leaves what it learned: add {out}, or name its files in `output`.")
    if "seed" not in used and "state" not in used and len(plan.seeds) > 1 and phase.cells != "once":
        yield Problem(at, "the command has no {seed}, so the seeds do not fix its randomness.", advice=True)


def _sealed_in_reach(plan: Plan, phase: PhasePlan) -> str | None:
    if plan.is_sealed(phase):
        return f"the sealed data {phase.data}"
    opened: list[str] = []
    for earlier in plan.before(phase.name):
        if plan.is_sealed(earlier):
            if earlier.makes_state:
                return f"a state learned from the sealed data {earlier.data}"
            opened.append(str(earlier.data))
        elif earlier.calibrates and opened:
            return f"values calibrated after the sealed data {opened[0]} was used"
    return None
