"""The verdicts that a study would have had without its amendments."""

from collections.abc import Iterator

from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress, compute_progress
from troth.auditors.verdicts import analyse_study
from troth.records.entries import Amendment, CellDone, Imported
from troth.records.verdict import EarlierVerdicts


def earlier_verdicts(history: StudyHistory, final: StudyProgress) -> Iterator[EarlierVerdicts]:
    """If the recorded cells also complete a plan that was amended after results were seen, its verdicts."""
    codes = dict.fromkeys(done.code for done in reversed(history.all(CellDone).values()))
    codes |= dict.fromkeys(body.code for body in history.all(Imported).values())
    amended = zip(history.versions, history.all(Amendment).items(), strict=False)
    for count, (version, (number, amendment)) in enumerate(amended, 1):
        if not amendment.results_seen or final.stage == "invalid":
            continue
        # As things stood at the amendment if the study was over by then, and otherwise as they stand now.
        views = (history.until(number - 1), history)
        places = ((view, compute_progress(view, code, version)) for view in views for code in codes)
        if found := next(((view, progress) for view, progress in places if progress.is_over), None):
            analysis = analyse_study(found[0], version, found[1])
            yield EarlierVerdicts(before_amendment=count, contract=version.pins.identity, verdicts=analysis.labels)
