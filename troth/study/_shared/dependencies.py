"""A study that rests on another's signed verdict: audit that study, and copy its verdict in."""

from pathlib import Path

from troth.errors import Finding, IntegrityError, UsageError
from troth.ledger.open_source import open_source
from troth.records import limits
from troth.records.canonical import stored_name
from troth.records.entries import DependencyResult
from troth.records.layout import LOG_FILE
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.writable import WritableStudy
from troth.study.audit import audit


def record_dependencies(study: WritableStudy) -> str | None:
    """Audit each study that this one depends on. Returns what to wait for, where one has no verdict yet.

    That study may be amended or mended, so it is read at each run. This stops with the first final result here, which
    the runner could otherwise bury by spoiling the other study.
    """
    history, version = study.history, study.history.version
    relied = {(body.name, body.freeze): body for body in history.all(DependencyResult).values()}
    is_settled = any(
        then.plan.is_final(then.plan.phases[done.cell.phase]) for _, then, done in history.cells_with_plans()
    )
    for name, dependency in version.plan.depends_on.items():
        freeze, path = version.pins.studies[name], study.folder.path / dependency.study
        if (earlier := relied.get((name, freeze))) and (is_settled or not path.exists()):
            continue
        try:
            if (result := _signed_result(path, freeze)) is None:
                return f"The study {name} ({dependency.study}) has no verdict yet. Finish it, then run this one again."
        except IntegrityError:
            if earlier is None or earlier.record:
                study.ledger.append(DependencyResult(name=name, freeze=freeze, log=None, record=None))
            continue
        log, record = result
        if earlier is None or earlier.record != stored_name(record, "json"):
            store = study.ledger.store
            study.ledger.append(DependencyResult(name=name, freeze=freeze, log=store(log, "txt"), record=store(record)))
    return None


def _signed_result(path: Path, freeze: str) -> tuple[bytes, bytes] | None:
    """A finished study's log and verdict record. Raises IntegrityError where it fails its audit."""

    other = FrozenStudy(open_source(path))
    if other.history.entries[0].digest != freeze:
        message = "this is not the study that the freeze names. Put that one here, or have the PI amend."
        raise UsageError(Finding("dependency", message, str(path)))
    outcome = audit(path, trust=other.log.keys["PI"])
    if outcome.integrity != "ok":
        raise IntegrityError(*outcome.findings)
    if other.latest_finish is None or not outcome.verdicts:
        return None
    return other.source.read(LOG_FILE, limits.TEXT_BYTES) or b"", other.history.fetch(other.latest_finish.record)
