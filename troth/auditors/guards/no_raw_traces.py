"""`guards: {no_raw_traces: {}}`. The searches are in scans/state_search.py and scans/pasted_rows.py."""

from collections import defaultdict
from collections.abc import Iterator
from typing import override

from troth.auditors.guards.base import MOST_FINDINGS, GuardContext
from troth.auditors.guards.version_1.no_raw_traces import NoRawTraces1
from troth.auditors.scans.pasted_rows import PastedRows
from troth.auditors.teaching import vocabulary
from troth.errors import Finding, counted
from troth.records.evidence import Check

_MOST_EXAMPLES = 8  # of an open data set that is probed: enough for a few-shot prompt
_MOST_REMEMBERED = 16
_found: dict[object, dict[str, str]] = {}


class NoRawTraces(NoRawTraces1):
    """The learned state, the code and its assets must not hold the lessons, as text, token ids or features."""

    version = 2

    @override
    def check(self, context: GuardContext) -> Check:
        in_state = super().check(context)
        findings = (*in_state.findings, *dict.fromkeys(_in_code(context)))
        return Check(checked=in_state.checked, findings=findings[:MOST_FINDINGS])


def _in_code(context: GuardContext) -> Iterator[Finding]:
    """Sealed data that is probed is left to sealed_answers."""
    plan = context.plan
    phases = [phase for phase in plan.phases.values() if context.code and phase.data in context.data]
    taught = {phase.data for phase in phases if phase.makes_state}
    for phase in phases:
        if not phase.makes_state and (phase.data in taught or plan.is_sealed(phase) or not phase.scores_answers):
            continue
        found, rows = _pasted(context, phase.name), len(context.data[str(phase.data)].rows)
        if not phase.makes_state and len(found) <= max(_MOST_EXAMPLES, min(rows // 2, 8 * _MOST_EXAMPLES)):
            continue
        by_file: dict[str, list[str]] = defaultdict(list)
        for row in sorted(found, key=lambda row: (len(row), row)):
            by_file[found[row].partition(":")[0]].append(row)
        for held in by_file.values():
            what = counted(len(held), "lesson" if phase.makes_state else "row")
            yield Finding(context.guard, f"this file holds {what}, such as {held[0]}.", found[held[0]])


def _pasted(context: GuardContext, name: str) -> dict[str, str]:
    """Every cell has the same code and data, so one search serves them all."""
    plan, phase = context.plan, context.plan.phases[name]
    data = {other: rows for other, rows in context.data.items() if other == phase.data or not plan.data[other].sealed}
    public = vocabulary(plan, name, data)
    key = (phase.data, phase.shown_fields, public, tuple(data.items()), tuple(context.code.items()))
    if (found := _found.get(key)) is None:
        if len(_found) >= _MOST_REMEMBERED:
            _found.clear()
        found = _found[key] = PastedRows(plan, name, data).find(context.code)
    return found
