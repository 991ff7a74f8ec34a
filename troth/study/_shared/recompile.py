"""`troth audit --recompile`: check that the contract which people read gives the plan that was signed and run."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from troth.auditors.history import PlanVersion
from troth.contracts.compile import ContractError, parse_contract
from troth.entry_points import only_plugins
from troth.errors import Finding
from troth.records.differences import differences
from troth.study._shared.data_files import with_folders_as_in
from troth.study.outcome import Outcome, unconfirmed
from troth.version import VERSION

_MOST_DIFFERENCES = 10


def with_recompiled(outcome: Outcome, version: PlanVersion, plugins: Collection[str]) -> Outcome:
    if version.pins.plan == version.pins.contract:
        return replace(
            outcome, notes=(*outcome.notes, "This study's plan is read from its contract, so the two agree.")
        )
    try:
        with only_plugins(plugins):
            today = with_folders_as_in(version.plan, parse_contract(version.contract).plan)
    except ContractError as error:
        findings = [replace(finding, code="recompile") for finding in error.findings]
    else:
        signed, compiled = (
            plan.model_dump(mode="json", exclude={"compiled_by", "format"}) for plan in (version.plan, today)
        )
        findings = [
            Finding(
                "recompile", f"{key} is {was:.200} in the signed plan, and {now:.200} from the contract.", "plan.json"
            )
            for key, was, now in islice(differences(signed, compiled), _MOST_DIFFERENCES)
        ]
    if not findings:
        return replace(outcome, notes=(*outcome.notes, "The contract compiles to the signed plan."))
    # Other defaults or methods can explain a difference, so it accuses nobody.
    step = f"Troth {version.plan.compiled_by:.20} compiled the plan, and this is {VERSION}. Try that version."
    failed = unconfirmed(outcome, "its contract compiles to another plan here", findings)
    return replace(
        failed, next_step=step if version.plan.compiled_by != VERSION else "Ask the PI how the plan was made."
    )
