"""The order that an honest referee keeps. A signed log that breaks it was not written by one."""

from collections.abc import Iterator

from troth.auditors.history import PlanVersion, StudyHistory, require_report
from troth.auditors.phase import auditor_of
from troth.errors import Finding
from troth.records.cells import Cell
from troth.records.entries import (
    CellDone,
    FallingBack,
    Finish,
    Imported,
    Join,
    Opening,
    Program,
    Refusal,
    Signoff,
    Start,
)
from troth.registry import version_of
lazy from troth.auditors.fallback import FallbackTrigger
lazy from troth.auditors.joins import wrong_join
lazy from troth.auditors.openings import wrong_opening
lazy from troth.auditors.publication import due, files_due, permitted


def check_entry_order(history: StudyHistory) -> Iterator[Finding]:
    versions = {number: version for number, version, _ in history.cells_with_plans()}
    planned = {version.number: _planned(version) for version in history.versions}
    start: Start | None = None
    signed: dict[str, Program | None] = {}
    opened: set[tuple[str, str]] = set()
    first_run: dict[str, int] = {}
    for item in history.entries:
        number, body = item.entry.number, item.entry.body
        fault = None
        if isinstance(body, Start):
            start = body
        elif isinstance(body, Signoff | Refusal):
            signed[body.terms.phase] = body.terms.program if isinstance(body, Signoff) else None
        elif isinstance(body, Opening):
            opened.add((body.digest, body.code))
            fault = wrong_opening(body, history.until(number))
        elif isinstance(body, Imported):
            fault = _wrong_import(body, history.until(number - 1))
        elif isinstance(body, Finish):
            version = history.version_at(number)
            require_report(body.report, f"ledger/log.jsonl:{number}")
            fault = _wrong_publication(body, history.until(number)) if opened or body.published else None
            # Or the runner could keep the pages from being compared.
            if version_of(body.report) < version_of(version.plan.methods.report):
                fault = f"the report claims to be {body.report}, which is older than the plan."
        elif isinstance(body, Join):
            fault = wrong_join(body, history)
        elif isinstance(body, FallingBack) and FallbackTrigger(history.until(number - 1)).reason() is None:
            fault = "seeds were dropped, and nothing on record called for the registered fallback."
        elif isinstance(body, CellDone):
            if body.cell not in planned[versions[number].number]:
                fault = f"{body.cell} is not in the plan."
            elif first_run.setdefault(body.cache_key, number) != number:
                fault = f"{body.cell} was run again. Its first result is on line {first_run[body.cache_key]}."
            else:
                fault = _out_of_turn(body, versions[number], start, signed, opened)
        if item.entry.timestamp and not (body.role == "PI" and history.version_at(number).plan.timestamps):
            fault = "this entry has a timestamp, and the contract names no authority for it."
        if fault:
            yield Finding("conduct", fault, f"ledger/log.jsonl:{number}")


def _planned(version: PlanVersion) -> set[Cell]:
    plan = version.plan
    return {cell for phase in plan.phases.values() for cell in plan.cells(phase, plan.seeds)}


def _wrong_import(body: Imported, before: StudyHistory) -> str | None:
    plan = before.version.plan
    if body.phase not in plan.phases or not auditor_of(plan, plan.phases[body.phase]).made_entry(body):
        return "this import is not in the plan."
    for earlier in plan.before(body.phase):
        if earlier.waits_for == "signoff" and not isinstance(before.decision(earlier.name), Signoff):
            return f"{body.phase} was imported before the PI had signed {earlier.name}."
    return None


def _wrong_publication(finish: Finish, history: StudyHistory) -> str | None:
    pins = history.version.pins
    for pin in (pin for pin in pins.with_keys(due(history)) if pin.digest not in finish.published):
        return f"{pin.file} was used, and has not been published as the contract says."
    if not set(finish.published) <= {pin.digest for pin in pins.with_keys(permitted(history))}:
        return "data was published that the contract keeps sealed."
    is_withheld = any(map(history.sealed_files.copy_of, files_due(history, finish.published)))
    return "the study has ended, and evidence that it has to publish is still sealed." if is_withheld else None


def _out_of_turn(
    done: CellDone,
    version: PlanVersion,
    start: Start | None,
    signed: dict[str, Program | None],
    opened: set[tuple[str, str]],
) -> str | None:
    plan, phase = version.plan, version.plan.phases[done.cell.phase]
    if start is None or version.code_of(done.cell, start.code) != done.code:
        return f"{done.cell} ran code that no start recorded."
    if plan.pins_packages and start.packages is None:
        return f"{done.cell} ran on packages that no start recorded."
    if start.cluster != (done.machine is not None):
        return f"{done.cell} and its start disagree on whether a cluster ran it."
    if plan.confinement == "required" and not (done.machine or start).confinement.is_full:
        return f"{done.cell} ran without the confinement that the contract requires."
    for earlier in plan.before(phase.name):
        if earlier.waits_for == "signoff" and not ((by_pi := signed.get(earlier.name)) and by_pi.covers(start.program)):
            return f"{done.cell} ran before the PI had signed {earlier.name} for its code."
    if plan.is_sealed(phase) and (version.pins.data[str(phase.data)].digest, start.code) not in opened:
        return f"{done.cell} used sealed data whose opening is not on record."
    return None
