"""A learn phase's place in the plan, and what can be wrong with it."""

from collections.abc import Iterator, Mapping
from typing import Any

from troth.contracts.lint.data import absent_fields
from troth.phases.command.compile import CodeCompiler
from troth.phases.learn.spec import LearnSettings
from troth.records.analysis import Column
from troth.records.cells import Cell
from troth.records.fields import Location, Problem
from troth.records.plan import PhasePlan, Plan
from troth.tables.dataset import DataSet


class LearnCompiler(CodeCompiler):
    settings_type = LearnSettings
    data_key = "learn"

    def facts(self, settings: LearnSettings, plan: Plan) -> dict[str, Any]:  # type: ignore[override]
        return super().facts(settings, plan) | {
            "description": f"the subject learns from `{settings.learn}`",
            "cells": "once" if settings.once else "each",
            "columns": dict.fromkeys(("parameters", "bytes"), Column("measured", per_item=False, least=0)),
            "data": None if settings.learn in plan.folders else settings.learn,
            "shown_fields": settings.show,
            "makes_state": True,
        }

    def lint(self, plan: Plan, phase: PhasePlan, at: Location) -> Iterator[Problem]:
        yield from super().lint(plan, phase, at)
        if plan.is_sealed(phase) and any(other.scored_data == phase.data for other in plan.phases.values()):
            yield Problem((*at, "learn"), "this would teach the sealed answers that are probed. Use other data.")
        if phase.cells == "once" and any(p.makes_state and p.cells != "once" for p in plan.before(phase.name)):
            yield Problem((*at, "once"), "each condition already has its own state here. Move this phase earlier.")
        if phase.data is None:
            yield from _folder_lessons(plan, phase, at)

    def lint_data(self, plan: Plan, phase: PhasePlan, data: Mapping[str, DataSet], at: Location) -> Iterator[Problem]:
        return absent_fields(data.get(phase.data or ""), phase.shown_fields or (), (*at, "show"))


def _folder_lessons(plan: Plan, phase: PhasePlan, at: Location) -> Iterator[Problem]:
    """The referee does not read a folder as rows, so it can neither alter these lessons nor search for them."""
    way_out, running = "Give the lessons as a data set", plan.running(phase)
    if phase.shown_fields:
        yield Problem((*at, "show"), f"a folder has no fields. {way_out}, or remove this.")
    for name in [name for name in running if plan.condition(name).permute][:1]:
        yield Problem((*at, "learn"), f'"{name}" permutes its lessons, and a folder has no rows. {way_out}.')
    for name in running:
        taught = plan.lineage(Cell(phase.name, name, 0))
        if "no_raw_traces" in plan.guards_of(name) and not any(plan.phases[cell.phase].data for cell in taught):
            yield Problem((*at, "learn"), f"no_raw_traces cannot search for a folder's contents. {way_out}.")
            break
