"""The order that an honest referee keeps. A signed log that breaks it was not written by one."""

from collections.abc import Iterator

from troth.auditors.fallback import FallbackTrigger
from troth.auditors.history import PlanVersion, StudyHistory, label_fields
from troth.auditors.progress import cells_with_plans
from troth.errors import Finding
from troth.phases.imports.audit import wrong_import
from troth.records.entries import CellDone, FallingBack, Finish, Imported, Opening, Refusal, Signoff, Start
from troth.records.plan import Cell


def check_entry_order(history: StudyHistory) -> Iterator[Finding]:
    versions = {number: version for number, version, _ in cells_with_plans(history)}
    planned = {version.number: _planned(version) for version in history.versions}
    start: Start | None = None
    signed: dict[str, str | None] = {}
    opened: set[tuple[str, str]] = set()
    first_run: dict[str, int] = {}
    for item in history.entries:
        number, body = item.entry.number, item.entry.body
        fault = None
        if isinstance(body, Start):
            start = body
        elif isinstance(body, Signoff | Refusal):
            signed[body.terms.phase] = body.terms.code if isinstance(body, Signoff) else None
        elif isinstance(body, Opening):
            opened.add((body.digest, body.code))
            fault = _wrong_opening(body, history.until(number))
        elif isinstance(body, Imported):
            fault = wrong_import(body, history.until(number - 1))
        elif isinstance(body, Finish):
            fault = _wrong_publication(body, history.version_at(number), {digest for digest, _ in opened})
        elif isinstance(body, FallingBack) and FallbackTrigger(history.until(number - 1)).reason() is None:
            fault = "seeds were dropped, and nothing on record called for the registered fallback."
        elif isinstance(body, CellDone):
            if body.cell not in planned[versions[number].number]:
                fault = f"{body.cell} is not in the plan."
            elif first_run.setdefault(body.basis, number) != number:
                fault = f"{body.cell} was run again. Its first result is on line {first_run[body.basis]}."
            else:
                fault = _out_of_turn(body, versions[number], start, signed, opened)
        if item.entry.timestamp and not (body.role == "PI" and history.version_at(number).plan.contract.timestamps):
            fault = "this entry has a timestamp, and the contract names no authority for it."
        if fault:
            yield Finding("conduct", fault, f"ledger/log.jsonl:{number}")


def _planned(version: PlanVersion) -> set[Cell]:
    contract = version.plan.contract
    return {cell for phase in contract.phases for cell in version.plan.cells(phase, contract.seeds)}


def _wrong_opening(opening: Opening, history: StudyHistory) -> str | None:
    version = history.version
    pin = version.pins.data.get(opening.data)
    if pin is None or pin.sealed is None or pin.digest != opening.digest:
        return "this opening names no sealed data of the plan."
    if opening.digest not in history.grants:
        return f"{opening.data} was opened before the PI had signed it off."
    labels = history.opened_labels(opening)
    if {field: len(own) for field, own in labels.items()} != dict.fromkeys(
        label_fields(version.plan, opening.data), pin.rows
    ):
        return f"the recorded slices or clusters of {opening.data} do not cover its rows."
    return None


def _wrong_publication(finish: Finish, version: PlanVersion, opened: set[str]) -> str | None:
    revealed = version.plan.contract.reveal == "at_end"
    due = {
        pin.digest: pin.file for pin in version.pins.data.values() if revealed and pin.sealed and pin.digest in opened
    }
    if withheld := [file for digest, file in due.items() if digest not in finish.published]:
        return f"{withheld[0]} was used, and has not been published as the contract says."
    return "data was published that the contract keeps sealed." if set(finish.published) - set(due) else None


def _out_of_turn(
    done: CellDone,
    version: PlanVersion,
    start: Start | None,
    signed: dict[str, str | None],
    opened: set[tuple[str, str]],
) -> str | None:
    plan, phase = version.plan, version.plan.phases[done.cell.phase]
    if start is None or start.code != done.code:
        return f"{done.cell} ran code that no start recorded."
    if start.cluster != (done.machine is not None):
        return f"{done.cell} and its start disagree on whether a cluster ran it."
    if plan.contract.confinement == "required" and not (done.machine or start).confinement.is_full:
        return f"{done.cell} ran without the confinement that the contract requires."
    for earlier in plan.before(phase.name):
        if earlier.signoff and signed.get(earlier.name) != done.code:
            return f"{done.cell} ran before the PI had signed {earlier.name} for its code."
    if plan.is_sealed(phase) and (version.pins.data[str(phase.data)].digest, done.code) not in opened:
        return f"{done.cell} used sealed data whose opening is not on record."
    return None
