"""A stream phase's place in the plan, and what can be wrong with it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from troth.contracts.phase import PhaseCompiler
from troth.errors import no_such
from troth.phases.probe.compile import ProbeCompiler
from troth.phases.stream.rows import stream_fault, streams_of
from troth.phases.stream.spec import StreamSettings
from troth.records.analysis import Column
from troth.records.cells import Cell
from troth.records.fields import Location, Problem
from troth.records.plan import SCORE, PhasePlan, Plan
from troth.tables.dataset import DataSet


class StreamCompiler(ProbeCompiler):
    settings_type = StreamSettings
    refines = "probe"
    columns_on_demand = PhaseCompiler.columns_on_demand
    runs_in_parts = False

    def facts(self, settings: StreamSettings, plan: Plan) -> dict[str, Any]:  # type: ignore[override]
        given = f"the events and then the query of each stream in `{settings.probe}`"
        return super().facts(settings, plan) | {
            "description": f"the subject is given {given}, and the referee scores",
            "control": settings.lesions and settings.lesions.control,
            "offers": ("carried_state",),
        }

    def columns(self, settings: StreamSettings, plan: Plan) -> dict[str, Column]:  # type: ignore[override]
        columns = super().columns(settings, plan)
        return columns | dict.fromkeys(settings.lesion_columns, columns[SCORE])

    def lint(self, plan: Plan, phase: PhasePlan, at: Location) -> Iterator[Problem]:
        yield from super().lint(plan, phase, at)
        settings = phase.read(StreamSettings)
        if plan.model:
            yield Problem((*at, "stream"), "streams are for a subject that answers by itself. Remove `model`.")
        for name in (name for name in settings.lesion_columns if name in (*plan.scores, *settings.numbers)):
            yield Problem((*at, "lesions"), f'a lesion gives the column "{name}" too. Rename the score or number.')
        if (control := phase.control) is None:
            return
        at, source = (*at, "lesions", "control"), plan.state_source(Cell(phase.name, control, 0))
        if control not in plan.conditions:
            yield Problem(at, no_such("condition", control, plan.conditions), missing=("conditions", control))
        elif source is None or source.condition != control:
            yield Problem(at, f'"{control}" has learned no state of its own by then.')
        elif control in phase.conditions:
            yield Problem(at, f'"{control}" would be replaced by itself. Leave it out of this phase\'s `conditions`.')

    def lint_data(self, plan: Plan, phase: PhasePlan, data: Mapping[str, DataSet], at: Location) -> Iterator[Problem]:
        if (rows := data.get(str(phase.data))) is None:
            return
        faults = ((index, stream_fault(row["input"])) for index, row in enumerate(rows.rows))
        if first := next((pair for pair in faults if pair[1]), None):
            yield Problem((*at, "stream"), f"{rows.where(first[0])} {first[1]}.")
        elif lesions := phase.read(StreamSettings).lesions:
            yield from _lonely_streams(rows, lesions.within, (*at, "lesions", "within"))
            if lesions.matched:
                yield from _lonely_streams(rows, [lesions.matched], (*at, "lesions", "matched"))


def _lonely_streams(data: DataSet, fields: Sequence[str], at: Location) -> Iterator[Problem]:
    for row, (values, peers) in enumerate(zip(data.rows, streams_of(data).peers(data, fields), strict=True)):
        if lacking := [field for field in fields if field not in values]:
            yield Problem(at, f"{data.where(row)} has {no_such('field', lacking[0], values)}")
            return
        if len(peers) < 2:
            shared = f" with the same {' and '.join(fields)}" if fields else ""
            yield Problem(at, f"no other stream{shared} can stand in for that of {data.where(row)}. Add one.")
            return
