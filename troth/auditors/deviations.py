"""Where a study left its plan with the PI's or the runner's word on record."""

from collections.abc import Iterator

from troth.auditors.accounting import listed
from troth.auditors.case import Case
from troth.auditors.imports import import_deviations
from troth.auditors.position import cells_with_plans, sealed_results
from troth.contracts.entries import (
    Amendment,
    CellDone,
    Deviation,
    FallingBack,
    Finish,
    Refusal,
    Snapshot,
    Start,
    Unsealing,
)
from troth.contracts.plan import Cell
from troth.contracts.verdict import VerdictRecord
from troth.errors import Finding, counted


def deviations(case: Case) -> list[Finding]:
    """Nothing here names an entry's number, since a restart would change it."""
    return [*_declared(case), *_early_unsealing(case), *_second_tries(case), *import_deviations(case)]


def _declared(case: Case) -> Iterator[Finding]:
    for count, amendment in enumerate(case.all(Amendment).values(), 1):
        changes = "; ".join(f"{change.key}: {change.old} → {change.new}" for change in amendment.changes)
        when = "after results had been seen" if amendment.results_seen else "before any result was recorded"
        message = f"The PI amended the plan {when}. Reason: {amendment.reason} Changes: {changes}"
        yield Finding("amendment", message, f"amendment {count}")
    for deviation in case.all(Deviation).values():
        yield Finding("deviation", f"The runner declared: {deviation.reason}", "troth deviate")
    for refusal in case.all(Refusal).values():
        yield Finding("refusal", f"The PI refused a sign-off: {refusal.reason}", refusal.terms.phase)
    for fallback in case.all(FallingBack).values():
        yield Finding("fallback", f"The registered fallback was used: {fallback.reason}", "seeds")


def _early_unsealing(case: Case) -> Iterator[Finding]:
    first_finish = min(case.all(Finish), default=len(case.entries) + 1)
    last_cell = max(case.all(CellDone), default=0)
    for number, unsealing in case.all(Unsealing).items():
        if number < max(first_finish, last_cell):
            message = "The PI put sealed data in the open before the run had ended, where the agent could read it."
            yield Finding("unsealed", message, ", ".join(unsealing.data))


def _second_tries(case: Case) -> Iterator[Finding]:
    sealed, starts = sealed_results(case), case.all(Start)
    codes = {done.code for done in sealed.values()} | {
        start.code for number, start in starts.items() if sealed and number > min(sealed)
    }
    if len(codes) > 1:
        message = f"The code changed after sealed data had been scored: {len(codes)} versions ran from then on."
        yield Finding("code_changed", message, _changed_files(case, codes))
    for number, finish in case.all(Finish).items():
        was_blocked = set(case.load(VerdictRecord, finish.record).verdicts.values()) == {"BLOCKED"}
        tried = {finish.code, *(start.code for later, start in starts.items() if later > number)}
        if was_blocked and len(tried) > 1:
            message = "The study ended BLOCKED, and was run again with other code."
            yield Finding("code_changed", message, _changed_files(case, tried))
            break
    if replaced := _replaced_results(case, set(sealed)):
        message = f"{counted(len(replaced), 'result')} that no sign-off follows changed when the code was edited."
        yield Finding("code_changed", message, str(replaced[0]))


def _changed_files(case: Case, codes: set[str]) -> str:
    versions = [set(case.load(Snapshot, code).files.items()) for code in codes]
    return listed(sorted({path for path, _ in set.union(*versions) - set.intersection(*versions)}))


def _replaced_results(case: Case, counted_already: set[int]) -> list[Cell]:
    """Trying again on open data is how a study is developed, as long as the PI signs off afterwards."""
    first: dict[tuple[int, Cell], CellDone] = {}
    replaced: dict[Cell, None] = {}
    for number, version, done in cells_with_plans(case):
        if number in counted_already or not version.plan.is_final(version.plan.phases[done.cell.phase]):
            continue
        earliest = first.setdefault((version.number, done.cell), done)
        if earliest is not done and case.evidence(earliest).columns != case.evidence(done).columns:
            replaced[done.cell] = None
    return list(replaced)
