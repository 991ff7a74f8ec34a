"""No lesson survives in the learned state."""

from troth.auditors.guards.scene import MOST_FINDINGS, Scene
from troth.contracts.evidence import Check, Trace
from troth.contracts.guard_schema import Guard
from troth.errors import Finding, counted

_FORMS = {"bytes": "text", "token ids": "token ids", "features": "feature vectors", "values": "input values"}


def check(_: Guard, scene: Scene) -> Check:
    if (state := scene.evidence.state) is None:
        return Check(checked=0)
    findings = (Finding("no_raw_traces", _message(trace), scene.where()) for trace in state.traces[:MOST_FINDINGS])
    return Check(checked=state.lessons_searched, findings=tuple(findings))


def _message(trace: Trace) -> str:
    lessons = counted(len(trace.lessons), "lesson")
    return f'the tensor "{trace.tensor}" holds the {_FORMS[trace.form]} of {lessons}, such as {trace.lessons[0]}.'
