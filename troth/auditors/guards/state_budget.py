"""`guards: {state_budget: ...}`. Since its second version, assets and blobs in the source count too."""

from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import override

from troth.auditors.guards.base import GuardContext
from troth.auditors.guards.version_1.state_budget import StateBudget1
from troth.auditors.scans.code_size import Stored, stored_in
from troth.records.evidence import Check


class StateBudget(StateBudget1):
    """The learned state, with the subject's assets, must stay within a size."""

    version = 2

    @override
    def check(self, context: GuardContext) -> Check:
        alone, state = super().check(context), context.evidence.state
        if alone.findings or (state is None and context.inherited):  # that state was weighed where it was learned
            return alone
        stored, findings = _stored(tuple(context.code.items())), []
        for unit, budget in (("parameters", self.parameters), ("bytes", self.bytes)):
            size = attrgetter(unit)
            own, added = size(state) if state else 0, sum(map(size, stored))
            if budget is not None and own + added > budget:
                message = (
                    f"the state has {own:,} {unit}, and the code and assets {added:,} more (most in "
                    f"{max(stored, key=size).where}), over its budget of {budget:,}."
                )
                findings.append(context.finding(message))
        return Check(checked=alone.checked, findings=tuple(findings))


@lru_cache(maxsize=4)
def _stored(code: Sequence[tuple[str, bytes]]) -> list[Stored]:
    return [part for name, content in code for part in stored_in(name, content)]
