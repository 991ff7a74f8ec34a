"""A measure phase's place in the plan, and what can be wrong with it."""

from collections.abc import Iterator
from typing import Any

from troth.contracts.expressions.table_names import ATTRIBUTES
from troth.phases.command.compile import CodeCompiler, taken_names
from troth.phases.measure.spec import MeasureSettings
from troth.records.analysis import Column
from troth.records.fields import Location, Problem
from troth.records.plan import PhasePlan, Plan


class MeasureCompiler(CodeCompiler):
    settings_type = MeasureSettings

    def facts(self, settings: MeasureSettings, plan: Plan) -> dict[str, Any]:  # type: ignore[override]
        names = ", ".join(f"`{name}`" for name in settings.measure)
        return super().facts(settings, plan) | {
            "description": f"the subject declares {names}, which nobody checks",
            "columns": dict.fromkeys(settings.measure, Column("declared", per_item=False)),
        }

    def lint(self, plan: Plan, phase: PhasePlan, at: Location) -> Iterator[Problem]:
        yield from (*super().lint(plan, phase, at), *taken_names(phase.columns, ATTRIBUTES, at))
