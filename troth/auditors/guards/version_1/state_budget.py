"""`guards: {state_budget: ...}`."""

from troth.auditors.guards.base import Guard, GuardContext
from troth.records.evidence import Check
from troth.records.fields import Count
from troth.records.quantities import Bytes

_FREE_NAME_BYTES = 4096


class StateBudget1(Guard):
    """The learned state must stay within a size."""

    needs = ("state",)
    counts = "states"

    parameters: Count | None = None
    """The most numbers that the state may hold."""
    bytes: Bytes | None = None
    """Its greatest size: 256 kB."""

    def refuse_conflicts(self) -> None:
        if self.parameters is None and self.bytes is None:
            raise ValueError("give a limit: `parameters: 64000`, `bytes: 256 kB`, or both")

    def check(self, context: GuardContext) -> Check:
        if (state := context.evidence.state) is None:
            return Check(checked=0)
        # Names can store data too. Those of any ordinary network fit the allowance; each byte past it is charged.
        charged = max(0, state.name_bytes - max(_FREE_NAME_BYTES, state.parameters // 10))
        named = f" (with {charged:,} for its tensors' names)" if charged else ""
        findings = (
            context.finding(f"the state has {used:,} {unit}{named}, over its budget of {budget:,}.")
            for unit, used, budget in [
                ("parameters", state.parameters + charged, self.parameters),
                ("bytes", state.bytes + charged, self.bytes),
            ]
            if budget is not None and used > budget
        )
        return Check(checked=1, findings=tuple(findings))
