"""`guards: {no_raw_traces: {}}`. The search itself is in scans/traces.py."""

from troth.auditors.guards.base import MOST_FINDINGS, Guard, GuardContext
from troth.errors import counted
from troth.records.evidence import Check, Trace

_FORMS = {"bytes": "text", "token ids": "token ids", "features": "feature vectors", "values": "input values"}


class NoRawTraces1(Guard):
    """The learned state must not hold the lessons, as text, token ids or features."""

    needs = ("state",)
    counts = "lessons"

    def check(self, context: GuardContext) -> Check:
        if (state := context.evidence.state) is None:
            return Check(checked=0)
        findings = (context.finding(_message(trace)) for trace in state.traces[:MOST_FINDINGS])
        return Check(checked=state.lessons_searched, findings=tuple(findings))


def _message(trace: Trace) -> str:
    lessons = counted(len(trace.lessons), "lesson")
    return f'the tensor "{trace.tensor}" holds the {_FORMS[trace.form]} of {lessons}, such as {trace.lessons[0]}.'
