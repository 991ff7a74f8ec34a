"""Compare the verdicts that a study rests on with what those studies say today, where they can be seen."""

from collections.abc import Iterator
from pathlib import Path

from troth.errors import Finding, TrothError
from troth.ledger.open_source import open_source
from troth.ledger.sources import Folder
from troth.records.entries import DependencyResult
from troth.records.verdict import VerdictRecord
from troth.study._shared.frozen import FrozenStudy


def outdated_dependencies(study: FrozenStudy) -> Iterator[Finding]:
    history, source = study.history, study.source
    relied = {(body.name, body.freeze): body.record for body in history.all(DependencyResult).values()}
    beside = source.path if isinstance(source, Folder) else source.path.parent
    for name, dependency in history.version.plan.depends_on.items():
        freeze = history.version.pins.studies[name]
        if (record := relied.get((name, freeze))) is None:
            continue
        then = history.load(VerdictRecord, record).verdicts.get(dependency.hypothesis)
        now = _verdict_today(beside / dependency.study, freeze, dependency.hypothesis)
        if then == dependency.verdict and now not in (None, then):
            message = f"This study rests on {dependency.hypothesis} of {name} being {then}, and that is now {now}."
            yield Finding("dependency_changed", message, dependency.study)


def _verdict_today(path: Path, freeze: str, hypothesis: str) -> str | None:
    """None if that study is not here, or cannot be read."""
    try:
        other = FrozenStudy(open_source(path))
        if other.entries[0].digest != freeze:
            return None
        if other.latest_finish is None:
            return "undecided, since the plan was amended"
        return other.record(other.latest_finish).verdicts.get(hypothesis, "amended away")
    except TrothError, OSError:
        return None
