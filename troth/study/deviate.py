"""`troth deviate`: the runner declares a departure from the plan."""

from troth.ledger.keys import KeySource
from troth.ledger.private_keys import PrivateKey
from troth.records.entries import Deviation
from troth.study._shared.conclude import conclude
from troth.study._shared.writable import open_for_writing
from troth.study.amend import required_reason
from troth.study.outcome import Outcome, PathArgument


def deviate(study: PathArgument = ".", *, key: KeySource | PrivateKey, reason: str) -> Outcome:
    """Put a deviation on record. It permits nothing: frozen files and guards hold as before."""
    reason = required_reason(reason)
    with open_for_writing(study, key, "runner", "deviate") as frozen:
        frozen.require_intact()
        finish = frozen.latest_finish if frozen.history.is_reported else None
        frozen.ledger.repair()
        frozen.ledger.append(Deviation(reason=reason))
        if finish:
            frozen.load_data()
            conclude(frozen, finish.code)
        summary = "The deviation is on record" + (", and the report was written again." if finish else ".")
        return Outcome(summary, head=frozen.history.head, compliance="deviated")
