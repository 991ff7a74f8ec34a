"""`guards: {frozen_state: ...}`."""

from pydantic import Field

from troth.auditors.guards.base import MOST_FINDINGS, Guard, GuardContext, matching
from troth.records.evidence import Check
from troth.records.fields import Distinct, Text


class FrozenState(Guard):
    """Some tensors of the state must not change once they are learned."""

    needs = ("state",)
    counts = "tensors"

    tensors: Distinct[Text] = Field(min_length=1)
    """Names, or patterns such as `coupler.*`."""

    def check(self, context: GuardContext) -> Check:
        if (state := context.evidence.state) is None or context.inherited is None:
            return Check(checked=0)
        before, after = context.inherited.digests, state.digests
        names = matching(before, self.tensors)
        findings = [
            context.finding(f'the tensor "{name}" {"changed" if name in after else "was dropped"}.')
            for name in names
            if after.get(name) != before[name]
        ]
        return Check(checked=len(names), findings=tuple(findings[:MOST_FINDINGS]))
