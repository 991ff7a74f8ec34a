"""Some tensors of the state, once learned, come back unchanged from every later learn phase."""

from troth.auditors.guards.base import MOST_FINDINGS, GuardContext
from troth.auditors.interventions import matching
from troth.contracts.guard_schema import FrozenState
from troth.errors import Finding
from troth.records.evidence import Check


def check(guard: FrozenState, context: GuardContext) -> Check:
    if (state := context.evidence.state) is None or context.inherited is None:
        return Check(checked=0)
    before, after = context.inherited.digests, state.digests
    names = matching(before, guard.tensors)
    findings = [
        Finding(
            "frozen_state", f'the tensor "{name}" {"changed" if name in after else "was dropped"}.', context.where()
        )
        for name in names
        if after.get(name) != before[name]
    ]
    return Check(checked=len(names), findings=tuple(findings[:MOST_FINDINGS]))
