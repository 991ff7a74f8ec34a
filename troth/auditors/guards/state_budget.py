"""The learned state is within its budget."""

from troth.auditors.guards.base import GuardContext
from troth.contracts.guard_schema import StateBudget
from troth.errors import Finding
from troth.records.evidence import Check

_FREE_NAME_BYTES = 4096


def check(guard: StateBudget, context: GuardContext) -> Check:
    if (state := context.evidence.state) is None:
        return Check(checked=0)
    # Names can store data too. Those of any ordinary network fit the allowance; each byte past it is charged.
    charged = max(0, state.name_bytes - max(_FREE_NAME_BYTES, state.parameters // 10))
    named = f" (with {charged:,} for its tensors' names)" if charged else ""
    findings = (
        Finding(
            "state_budget", f"the state has {used:,} {unit}{named}, over its budget of {budget:,}.", context.where()
        )
        for unit, used, budget in [
            ("parameters", state.parameters + charged, guard.parameters),
            ("bytes", state.bytes + charged, guard.bytes),
        ]
        if budget is not None and used > budget
    )
    return Check(checked=1, findings=tuple(findings))
