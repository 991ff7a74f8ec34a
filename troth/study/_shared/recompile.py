"""`troth audit --recompile`: check that the contract which people read gives the plan that was signed and run."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from troth.auditors.history import PlanVersion
from troth.contracts.amendments import with_frozen_meaning
from troth.contracts.compile import ContractError, parse_contract
from troth.entry_points import only_plugins
from troth.errors import Finding
from troth.records.differences import differences
from troth.records.plan import Plan
from troth.study._shared.data_files import with_folders_as_in
from troth.study.outcome import Outcome, unconfirmed
from troth.version import VERSION

_MOST_DIFFERENCES = 10


def with_recompiled(outcome: Outcome, versions: Sequence[PlanVersion], plugins: Collection[str]) -> Outcome:
    """An amendment takes over from the plan before it, so each version is checked in turn."""
    note = "This study's plan is read from its contract, so the two agree."
    for before, version in zip([None, *versions], versions, strict=False):
        if version.pins.plan == version.pins.contract:
            continue
        with only_plugins(plugins):
            findings = _differences(version, before)
        if findings:
            # Other defaults or methods can explain a difference, so it accuses nobody.
            by = version.plan.compiled_by
            step = f"Troth {by:.20} compiled the plan, and this is {VERSION}. Try that version."
            failed = unconfirmed(outcome, "its contract compiles to another plan here", findings)
            return replace(failed, next_step=step if by != VERSION else "Ask the PI how the plan was made.")
        note = "The contract compiles to the signed plan."
    return replace(outcome, notes=(*outcome.notes, note))


def _differences(version: PlanVersion, before: PlanVersion | None) -> list[Finding]:
    try:
        parsed = parse_contract(version.contract)
        today = with_folders_as_in(version.plan, (with_frozen_meaning(parsed, before) if before else parsed).plan)
    except ContractError as error:
        return [replace(finding, code="recompile") for finding in error.findings]
    where = f"ledger/evidence/{version.pins.plan}"
    return [
        Finding("recompile", f"{key} is {was:.200} in the signed plan, and {now:.200} from the contract.", where)
        for key, was, now in islice(differences(_meaning(version.plan), _meaning(today)), _MOST_DIFFERENCES)
    ]


def _meaning(plan: Plan) -> dict[str, Any]:
    """Phases run in the order of their keys, which a comparison of mappings would pass over."""
    fields = plan.model_dump(mode="json", exclude={"compiled_by", "format"})
    return fields | {"the order of phases": list(plan.phases)}
