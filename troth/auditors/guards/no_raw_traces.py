"""No lesson survives in the learned state."""

from troth.auditors.guards.base import MOST_FINDINGS, GuardContext
from troth.contracts.guard_schema import Guard
from troth.errors import Finding, counted
from troth.records.evidence import Check, Trace

_FORMS = {"bytes": "text", "token ids": "token ids", "features": "feature vectors", "values": "input values"}


def check(_: Guard, context: GuardContext) -> Check:
    if (state := context.evidence.state) is None:
        return Check(checked=0)
    findings = (Finding("no_raw_traces", _message(trace), context.where()) for trace in state.traces[:MOST_FINDINGS])
    return Check(checked=state.lessons_searched, findings=tuple(findings))


def _message(trace: Trace) -> str:
    lessons = counted(len(trace.lessons), "lesson")
    return f'the tensor "{trace.tensor}" holds the {_FORMS[trace.form]} of {lessons}, such as {trace.lessons[0]}.'
