"""Check the entry that says that sealed data was opened."""

from collections.abc import Iterator

from troth.auditors.guards.base import check_sealed_answers
from troth.auditors.history import StudyHistory, labels_of
from troth.auditors.recompute import Recomputation
from troth.errors import UnavailableError
from troth.records.entries import Opening
from troth.records.evidence import SEALED_ANSWERS


def wrong_opening(opening: Opening, history: StudyHistory) -> str | None:
    version = history.version
    pin = version.pins.data.get(opening.data)
    if pin is None or pin.sealed is None or pin.digest != opening.digest:
        return "this opening names no sealed data of the plan."
    if opening.digest not in history.grants:
        return f"{opening.data} was opened before the PI had signed it off."
    if not _can_read(opening, history):
        return None
    labels = history.opened_labels(opening)
    wanted = dict.fromkeys(version.plan.label_fields(opening.data), pin.rows)
    if {field: len(values) for field, values in labels.items()} != wanted:
        return f"the recorded slices or clusters of {opening.data} do not cover its rows."
    return None


def _can_read(opening: Opening, history: StudyHistory) -> bool:
    try:
        history.opened_labels(opening)
    except UnavailableError:
        return False
    return True


def recheck_opening(number: int, opening: Opening, audit: Recomputation) -> Iterator[str]:
    """Where the entry contradicts the data, if the audit can read that."""
    history, version, data = audit.history, audit.history.version, audit.data.get(opening.data)
    if data is None or data.digest != opening.digest:
        return
    if number > version.number:
        code = history.with_frozen_code(history.code(opening.code))
        computed = check_sealed_answers(audit.plan, opening.data, audit.data, code)
        yield from audit.agree({SEALED_ANSWERS: opening.check}, {SEALED_ANSWERS: computed})
    if not _can_read(opening, history):
        return
    labels, stored = labels_of(audit.plan, opening.data, data), history.opened_labels(opening)
    if history.labels(version, opening.data) == stored != labels and set(stored) == set(labels):
        yield f"the recorded slices or clusters of {opening.data} are not those of its rows."
