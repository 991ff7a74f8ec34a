"""What a joined copy of the log holds that the log itself does not."""

from collections.abc import Iterator

from troth.auditors.history import StudyHistory
from troth.errors import Finding, counted
from troth.ledger.log import verify_log
from troth.records.entries import Amendment, Body, Finish, Join, Repair, Signed, Start


def joined_entries(join: Join, history: StudyHistory) -> list[Signed]:
    return verify_log(history.fetch(join.log), f"ledger/evidence/{join.log}").entries


def wrong_join(join: Join, history: StudyHistory) -> str | None:
    if joined_entries(join, history)[0].digest != history.entries[0].digest:
        return "the log that this joins is another study's."
    drops_the_pis = join.role == "runner" and any(body.role == "PI" for body in _set_aside(join, history))
    return "this join leaves out an entry of the PI's." if drops_the_pis else None


def other_attempts(history: StudyHistory) -> Iterator[Finding]:
    for join in history.all(Join).values():
        if aside := _set_aside(join, history):
            message = f"The study also went on in another copy, with {counted(len(aside), 'entry', 'entries')} that"
            yield Finding("other_attempt", f"{message} do not count.", f"ledger/evidence/{join.log}")


def _set_aside(join: Join, history: StudyHistory) -> list[Body]:
    """A start or a report adds nothing to the results."""
    kept = {_meaning(item.entry.body) for item in history.entries}
    bodies = (item.entry.body for item in joined_entries(join, history))
    return [body for body in bodies if not isinstance(body, Start | Repair | Finish) and _meaning(body) not in kept]


def _meaning(body: Body) -> str:
    """An amendment that is moved after some results has to say so."""
    return body.model_dump_json(exclude={"results_seen"} if isinstance(body, Amendment) else None)
