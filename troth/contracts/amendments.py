"""Compile an edited contract so that only the edits change its plan.

Defaults, columns and methods move on from one release to the next. An amendment must not take them up unasked: that
would run finished cells again, or judge them by other rules.
"""

import json
from dataclasses import replace
from typing import Any

from troth.auditors.history import PlanVersion
from troth.contracts.compile import ContractError, ParsedContract, parse_contract, refuse_errors
from troth.contracts.expressions.analysis import CompiledAnalysis
from troth.contracts.resolve import with_requirements
from troth.errors import TrothError
from troth.records.plan import Plan, Unit

_ABSENT = object()


def with_frozen_meaning(edited: ParsedContract, frozen: PlanVersion) -> ParsedContract:
    """Whatever today's compiler gives alike for the frozen contract and the edited one stays as it was frozen."""
    try:
        unedited = parse_contract(frozen.contract)
    except ContractError as error:  # a newer lint objects to it
        if error.remainder is None or frozen.plan.plugins:  # or a plug-in is gone, and the edit may be to drop it
            return edited
        unedited = error.remainder
    except TrothError:  # a plug-in that it names no longer loads
        return edited
    was, base, new = (plan.model_dump(mode="json") for plan in (frozen.plan, unedited.plan, edited.plan))
    merged = _merged(was, base, new) | {key: new[key] for key in ("format", "compiled_by")}
    merged["methods"] |= {role: new["methods"][role] for role in ("cache_key", "report")}
    plan, analysis = Plan.model_validate(merged), None
    if edited.analysis:
        analysis = CompiledAnalysis(plan)
        refuse_errors(edited.document, analysis.problems)
        plan = analysis.plan
    return replace(edited, plan=with_requirements(plan), analysis=analysis)


def _merged(was: Any, base: Any, new: Any) -> Any:
    """A three-way merge, in which the order of keys counts."""
    if not all(isinstance(side, dict) for side in (was, base, new)):
        is_unedited = _ABSENT not in (base, new) and json.dumps(base) == json.dumps(new)
        return was if is_unedited or base is new is _ABSENT else new
    is_unit = all(Unit.model_fields.keys() <= side.keys() for side in (was, base, new))
    # An edited unit takes today's version, and a plug-in is whichever is installed.
    if is_unit and (new["plugin"] or (was["method"] != new["method"] and base["settings"] != new["settings"])):
        return new
    keys = was | new if list(base) == list(new) else new | was
    parts = {key: _merged(*(side.get(key, _ABSENT) for side in (was, base, new))) for key in keys}
    return {key: part for key, part in parts.items() if part is not _ABSENT}
