"""The import phases of a case: their accounts, tables, deviations and order."""

from collections.abc import Iterator, Sequence

from troth.auditors.history import PlanVersion, StudyHistory
from troth.contracts.schema import Phase
from troth.errors import Finding, counted
from troth.phases.imports.matching import ImportSummary, RunMatcher, listed
from troth.phases.imports.runs import ImportedRuns, reading_terms, seconds_of
from troth.records.entries import Amendment, FallingBack, Imported, Signoff
from troth.records.plan import Cell, Plan, TableKey


def imports_of(history: StudyHistory, plan: Plan, phase: Phase) -> dict[int, Imported]:
    """The readings that were made on this plan's terms, by entry number."""
    terms = phase.imports and reading_terms(plan, phase, phase.imports)
    return {number: body for number, body in history.all(Imported).items() if body.terms == terms}


def account_of(
    history: StudyHistory, version: PlanVersion, phase: Phase, pending: tuple[float, ImportedRuns] | None = None
) -> ImportSummary:
    """`pending` is a reading that is not on record."""
    plan, spec, fallback = version.plan, phase.imports, version.plan.contract.fallback
    assert spec is not None
    readings = [
        (seconds_of(history.entries[number - 1].entry.time), history.load(ImportedRuns, body.runs))
        for number, body in imports_of(history, plan, phase).items()
    ]
    seeds = fallback.seeds if fallback and history.last(FallingBack) else plan.contract.seeds
    ids: Sequence[str] | None = None
    if spec.data:  # an earlier plan's data may be gone, and then no run fits it
        held = history.data.get(spec.data)
        ids = held.ids if held and held.digest == version.pins.data[spec.data].digest else ()
    accountant = RunMatcher(plan, phase, spec, seeds, ids, seconds_of(history.entries[0].entry.time))
    return accountant.account([*readings, *filter(None, [pending])])


def imported_rows(plan: Plan, account: ImportSummary) -> Iterator[tuple[TableKey, list[list[float | None]]]]:
    """Seeds x items for each condition and number. An account that waits for anything gives none."""
    by_condition: dict[str, list[Cell]] = {}
    for cell in () if account.waits else account.cells:
        by_condition.setdefault(cell.condition, []).append(cell)
    for condition, cells in by_condition.items():
        for column in plan.columns(plan.phases[account.phase]):
            yield TableKey(account.phase, condition, column), [account.values(cell, column) for cell in cells]


def import_deviations(history: StudyHistory) -> Iterator[Finding]:
    version = history.version
    for phase in (phase for phase in version.plan.contract.phases if phase.imports):
        account = account_of(history, version, phase)
        yield from account.deviations
        for number, step in _steps_before_runs(history, phase).items():
            signed_at = seconds_of(history.entries[number - 1].entry.time)
            if early := [run.name for run in account.counted.values() if (run.started or signed_at) < signed_at]:
                message = f"{counted(len(early), 'run')} began before {step}: {listed(early)}."
                yield Finding("early_run", message, phase.name)


def _steps_before_runs(history: StudyHistory, phase: Phase) -> dict[int, str]:
    """The PI's entries that a reader would take to have come before the phase's runs."""
    steps = {
        number: f"amendment {count}, so results could have been seen elsewhere"
        for count, (number, amendment) in enumerate(history.all(Amendment).items(), 1)
        if not amendment.results_seen
    }
    for earlier in (earlier for earlier in history.version.plan.before(phase.name) if earlier.signoff):
        signed = [number for number, body in history.all(Signoff).items() if body.terms.phase == earlier.name]
        steps |= dict.fromkeys(signed[:1], f"the sign-off {earlier.name}")
    return steps


def late_readings(history: StudyHistory) -> Iterator[Finding]:
    """A referee stops reading once every cell has its run. Call this with the open data loaded."""
    version = history.version
    since = max([version.number, *history.all(FallingBack)])
    for phase in (phase for phase in version.plan.contract.phases if phase.imports):
        for number in (own for own in reversed(imports_of(history, version.plan, phase)) if own > since):
            before = account_of(history.until(number - 1), version, phase)
            if before.missing:  # and so it was at every earlier reading
                break
            if not before.waits:
                message = f"the source of {phase.name} was read again after every cell had its run."
                yield Finding("conduct", message, f"ledger/log.jsonl:{number}")
                break


def wrong_import(body: Imported, before: StudyHistory) -> str | None:
    plan = before.version.plan
    phase = plan.phases.get(body.phase)
    if phase is None or phase.imports is None or reading_terms(plan, phase, phase.imports) != body.terms:
        return "this import is not in the plan."
    for earlier in plan.before(phase.name):
        if earlier.signoff and not isinstance(before.decision(earlier.name), Signoff):
            return f"{phase.name} was imported before the PI had signed {earlier.name}."
    return None
