"""`troth deviate`: the runner declares a departure from the plan."""

from troth.ledger.keys import KeySource, PrivateKey
from troth.records.entries import Deviation
from troth.study._shared.conclude import conclude
from troth.study._shared.frozen import open_for_writing
from troth.study.amend import required_reason
from troth.study.outcome import Outcome, PathArgument


def deviate(study: PathArgument = ".", *, key: KeySource | PrivateKey, reason: str) -> Outcome:
    """Put a deviation on record. It permits nothing: frozen files and guards hold as before."""
    reason = required_reason(reason)
    with open_for_writing(study, key, "runner", "deviate") as held:
        held.require_intact()
        finish = held.latest_finish if held.history.is_reported else None
        held.ledger.repair()
        held.ledger.append(Deviation(reason=reason))
        if finish:
            held.load_data()
            conclude(held, finish.code)
        summary = "The deviation is on record" + (", and the report was written again." if finish else ".")
        return Outcome(summary, head=held.history.head, compliance="deviated")
