"""The guards. A new one is a file here, a line in GUARDS, and its section in contracts/guard_schema.py."""

from collections.abc import Collection

from troth.auditors.guards import (
    banned_content,
    carried_budget,
    fixed_width,
    frozen_model,
    frozen_state,
    no_raw_traces,
    state_budget,
)
from troth.auditors.guards.base import GuardContext, GuardKind
from troth.records.evidence import Check

GUARDS = {
    "frozen_model": GuardKind(frozen_model.check, "digests", "measured; observed on the worker's copy", "observed"),
    "banned_content": GuardKind(banned_content.check, "prompts"),
    "fixed_width": GuardKind(fixed_width.check, "latent banks"),
    "no_raw_traces": GuardKind(no_raw_traces.check, "lessons"),
    "state_budget": GuardKind(state_budget.check, "states"),
    "frozen_state": GuardKind(frozen_state.check, "tensors"),
    "carried_budget": GuardKind(carried_budget.check, "carried states"),
}


def check_cell(context: GuardContext, only: Collection[str] = GUARDS) -> dict[str, Check]:
    guards = context.plan.guards(context.evidence.cell.condition)
    return {name: GUARDS[name].check(guard, context) for name, guard in guards.items() if name in only}
