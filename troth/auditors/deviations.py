"""Where a study left its plan with the PI's or the runner's word on record."""

from collections.abc import Iterator

from troth.auditors.history import StudyHistory
from troth.auditors.phase import auditors_of
from troth.auditors.progress import sealed_results
from troth.errors import Finding, counted, listed
from troth.records.cells import Cell
from troth.records.entries import (
    Amendment,
    CellDone,
    Deviation,
    FallingBack,
    Finish,
    Join,
    Refusal,
    Snapshot,
    Start,
    Unsealing,
)
from troth.records.verdict import VerdictRecord
lazy from troth.auditors.joins import other_attempts


def find_deviations(history: StudyHistory) -> Iterator[Finding]:
    """Nothing here names an entry's number, since a restart would change it."""
    yield from (*_declared(history), *_early_unsealing(history), *_second_tries(history))
    for auditor in auditors_of(history.version.plan):
        yield from auditor.deviations(history)


def _declared(history: StudyHistory) -> Iterator[Finding]:
    for count, amendment in enumerate(history.all(Amendment).values(), 1):
        changes = "; ".join(f"{change.key}: {change.old} → {change.new}" for change in amendment.changes)
        when = "after results had been seen" if amendment.results_seen else "before any result was recorded"
        message = f"The PI amended the plan {when}. Reason: {amendment.reason} Changes: {changes}"
        yield Finding("amendment", message, f"amendment {count}")
    for deviation in history.all(Deviation).values():
        yield Finding("deviation", f"The runner declared: {deviation.reason}", "troth deviate")
    for refusal in history.all(Refusal).values():
        yield Finding("refusal", f"The PI refused a sign-off: {refusal.reason}", refusal.terms.phase)
    yield from other_attempts(history) if history.last(Join) else ()
    for fallback in history.all(FallingBack).values():
        yield Finding("fallback", f"The registered fallback was used: {fallback.reason}", "seeds")


def _early_unsealing(history: StudyHistory) -> Iterator[Finding]:
    first_finish = min(history.all(Finish), default=len(history.entries) + 1)
    last_cell = max(history.all(CellDone), default=0)
    for number, unsealing in history.all(Unsealing).items():
        if number < max(first_finish, last_cell):
            message = "The PI put sealed data in the open before the run had ended, where the agent could read it."
            yield Finding("unsealed", message, ", ".join(unsealing.data))


def _second_tries(history: StudyHistory) -> Iterator[Finding]:
    sealed, starts = sealed_results(history), history.all(Start)
    codes = {start.code for start in map(history.start_before, sealed) if start} | {
        start.code for number, start in starts.items() if sealed and number > min(sealed)
    }
    if len(codes) > 1:
        message = f"The code changed after sealed data had been scored: {len(codes)} versions ran from then on."
        yield Finding("code_changed", message, changed_files(history, codes))
    for number, finish in history.all(Finish).items():
        was_blocked = set(history.load(VerdictRecord, finish.record).verdicts.values()) == {"BLOCKED"}
        tried = {finish.code, *(start.code for later, start in starts.items() if later > number)}
        if was_blocked and len(tried) > 1:
            message = "The study ended BLOCKED, and was run again with other code."
            yield Finding("code_changed", message, changed_files(history, tried))
            break
    if replaced := _replaced_results(history, set(sealed)):
        message = f"{counted(len(replaced), 'result')} that no sign-off follows changed when the code was edited."
        yield Finding("code_changed", message, str(replaced[0]))


def changed_files(history: StudyHistory, codes: set[str]) -> str:
    versions = [set(history.load(Snapshot, code).files.items()) for code in codes]
    return listed(sorted({path for path, _ in set.union(*versions) - set.intersection(*versions)}))


def _replaced_results(history: StudyHistory, counted_already: set[int]) -> list[Cell]:
    """Trying again on open data is how a study is developed, as long as the PI signs off afterwards."""
    first: dict[tuple[int, Cell], CellDone] = {}
    replaced: dict[Cell, None] = {}
    for number, version, done in history.cells_with_plans():
        if number in counted_already or not version.plan.is_final(version.plan.phases[done.cell.phase]):
            continue
        earliest = first.setdefault((version.number, done.cell), done)
        if earliest is done:
            continue
        old, new = history.readable_evidence(earliest), history.readable_evidence(done)
        if old and new and old.columns != new.columns:
            replaced[done.cell] = None
    return list(replaced)
