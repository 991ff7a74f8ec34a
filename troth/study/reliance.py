"""A study that rests on another's signed verdict: copy that verdict in, and verify the copy."""

from collections.abc import Iterator

from troth.auditors.case import Case
from troth.contracts import limits
from troth.contracts.entries import Finish, Reliance
from troth.errors import Finding, IntegrityError, UsageError
from troth.ledger.log import LOG_FILE, verify_log
from troth.ledger.sources import open_source
from troth.study.frozen import FrozenStudy, Signing


def rely(held: Signing) -> str | None:
    """Audit each study that this one depends on. Returns what to wait for, where one has no verdict yet."""
    from troth.study.audit import audit  # which needs check_reliances from here

    version = held.case.version
    relied = {(body.name, body.freeze) for body in held.case.all(Reliance).values()}
    for name, dependency in version.plan.contract.depends_on.items():
        if (name, freeze := version.pins.studies[name]) in relied:
            continue
        path = held.folder.path / dependency.study
        try:
            other = FrozenStudy(open_source(path))
        except IntegrityError:
            held.book.append(Reliance(name=name, freeze=freeze, log=None, record=None))
            continue
        if other.case.entries[0].digest != freeze:
            message = f"this is not the study {name} that the freeze names. Put that one here, or have the PI amend."
            raise UsageError(Finding("dependency", message, dependency.study))
        outcome, finish = audit(path, trust=other.log.keys["PI"]), other.last_word
        log = record = None
        if outcome.integrity == "ok":
            if finish is None or not outcome.verdicts:
                return f"The study {name} ({dependency.study}) has no verdict yet. Finish it, then run this one again."
            log = held.book.store(other.source.read(LOG_FILE, limits.TEXT_BYTES) or b"", "txt")
            record = held.book.store(other.case.fetch(finish.record))
        held.book.append(Reliance(name=name, freeze=freeze, log=log, record=record))
    return None


def check_reliances(case: Case) -> Iterator[Finding]:
    for number, reliance in case.all(Reliance).items():
        if reliance.record is None:
            continue
        entries = (
            verify_log(case.fetch(reliance.log), f"ledger/evidence/{reliance.log}").entries if reliance.log else []
        )
        other = Case(entries, case.fetch, {})
        finish = other.last(Finish) if other.is_reported else None
        if finish is None or finish.record != reliance.record or entries[0].digest != reliance.freeze:
            message = f"the verdict on record for the study {reliance.name} is not one that its runner signed."
            yield Finding("dependency", message, f"{LOG_FILE}:{number}")
