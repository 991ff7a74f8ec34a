"""Which sealed data a study has to publish at its end, and which it may."""

from collections.abc import Collection, Iterator

from troth.auditors.history import StudyHistory
from troth.records.entries import Opening, Signoff, Unsealing


def permitted(history: StudyHistory, unsealing: bool = False) -> dict[str, str]:
    """By name, the digests of the data sets that were opened, and that the contract or the PI says to publish."""
    plan, pins = history.version.plan, history.version.pins
    asked = [signoff.terms.data for signoff in history.all(Signoff).values() if signoff.publish]
    asked += [body.data for body in history.all(Unsealing).values()]
    asked += [{name: pin.digest for name, pin in pins.data.items()}] * unsealing
    by_pi = {digest for data in asked for digest in data.values() if plan.reveal != "never"}
    opened = {opening.digest for opening in history.all(Opening).values()}
    return {
        name: pin.digest
        for name, pin in pins.data.items()
        if pin.sealed and pin.digest in opened and (plan.publishes(name) or pin.digest in by_pi)
    }


def due(history: StudyHistory, unsealing: bool = False) -> dict[str, str]:
    """Data that gave no result is as good as new, so it is left out. With `unsealing`, the PI is asking for all now."""
    if not (allowed := permitted(history, unsealing)):
        return {}
    used = {
        version.pins.data[name].digest
        for _, version, done in history.cells_with_plans()
        if (name := version.plan.phases[done.cell.phase].data) and (evidence := history.readable_evidence(done))
        if evidence.answers or evidence.state
    }
    return {name: digest for name, digest in allowed.items() if digest in used}


def files_due(history: StudyHistory, published: Collection[str]) -> Iterator[str]:
    """The evidence that is in the open after the end: every score, and all else that rests on `published` data."""
    used = set()
    for _, version, done in history.cells_with_plans():
        phase = version.plan.phases[done.cell.phase]
        if not (sources := {version.pins.data[name].digest for name in version.plan.sealed_sources(phase)}):
            continue
        used |= sources
        yield done.evidence
        if sources <= set(published) and (evidence := history.readable_evidence(done)):
            yield from (evidence.transcript, *([evidence.state.file] if evidence.state else []))
    for opening in history.all(Opening).values():
        yield from opening.labels.values() if opening.digest in used else ()
