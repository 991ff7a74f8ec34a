"""`troth deviate`: the runner declares a departure from the plan."""

from troth.contracts.entries import Deviation
from troth.ledger.keys import KeySource, PrivateKey
from troth.study.amend import required_reason
from troth.study.conclude import conclude
from troth.study.frozen import signing
from troth.study.outcome import Outcome, PathArgument


def deviate(study: PathArgument = ".", *, key: KeySource | PrivateKey, reason: str) -> Outcome:
    """Put a deviation on record. It permits nothing: frozen files and guards hold as before."""
    reason = required_reason(reason)
    with signing(study, key, "runner", "deviate") as held:
        held.require_intact()
        finish = held.last_word if held.case.is_reported else None
        held.book.repair()
        held.book.append(Deviation(reason=reason))
        if finish:
            held.load_data()
            conclude(held, finish.code)
        summary = "The deviation is on record" + (", and the report was written again." if finish else ".")
        return Outcome(summary, head=held.case.head, compliance="deviated")
