"""Some tensors of the state, once learned, come back unchanged from every later learn phase."""

from troth.auditors.guards.scene import MOST_FINDINGS, Scene
from troth.auditors.interventions import matching
from troth.contracts.evidence import Check
from troth.contracts.guard_schema import FrozenState
from troth.errors import Finding


def check(guard: FrozenState, scene: Scene) -> Check:
    if (state := scene.evidence.state) is None or scene.inherited is None:
        return Check(checked=0)
    before, after = scene.inherited.digests, state.digests
    names = matching(before, guard.tensors)
    findings = [
        Finding("frozen_state", f'the tensor "{name}" {"changed" if name in after else "was dropped"}.', scene.where())
        for name in names
        if after.get(name) != before[name]
    ]
    return Check(checked=len(names), findings=tuple(findings[:MOST_FINDINGS]))
