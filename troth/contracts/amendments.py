"""Compile an edited contract so that only the edits change its plan.

Defaults, columns and methods move on from one release to the next. An amendment must not take them up unasked: that
would run finished cells again, or judge them by other rules.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from troth.auditors.history import PlanVersion
from troth.contracts.compile import ContractError, ParsedContract, parse_contract, refuse_errors
from troth.contracts.expressions.analysis import CompiledAnalysis
from troth.contracts.resolve import with_requirements
from troth.errors import TrothError
from troth.records.plan import CUT, Plan, Unit
from troth.registry import BACKENDS

_ABSENT = object()
Keys = tuple[str, ...]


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
    stated = set(_written(edited.document.tree)) - set(_written(unedited.document.tree))
    merged = _merged(was, base, new, stated) | {key: new[key] for key in ("format", "compiled_by")}
    merged["methods"] |= {role: new["methods"][role] for role in ("cache_key", "report")}
    if merged["model"] and merged["model"]["method"] != (was["model"] or {}).get("method"):
        _add_cut_columns(merged["phases"], new["phases"])
    plan, analysis = _described(Plan.model_validate(merged), frozen.plan), None
    if edited.analysis:
        analysis = CompiledAnalysis(plan)
        refuse_errors(edited.document, analysis.problems)
        plan = analysis.plan
    return replace(edited, plan=with_requirements(plan), analysis=analysis)


def _add_cut_columns(merged: dict[str, Any], new: dict[str, Any]) -> None:
    """An edited model generates by today's rules, which count the answers that a limit cuts off."""
    for name, phase in new.items():
        if CUT in phase["columns"]:
            merged[name]["columns"].setdefault(CUT, phase["columns"][CUT])


def _written(tree: Any, at: Keys = ()) -> Iterator[Keys]:
    """The place of each value that a contract writes out. A phase goes by its name, as it does in a plan."""
    if at == ("phases",) and isinstance(tree, list):
        tree = {phase.get("name"): phase for phase in tree if isinstance(phase, dict)}
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _written(value, (*at, str(key)))
    else:
        yield at


def _is_stated(at: Keys, stated: Collection[Keys]) -> bool:
    """Whether a place in the plan is at or under one of these in the contract."""
    at = ("score", *at[2:]) if at[:2] == ("scores", "score") else at[1:] if at[:1] == ("analysis",) else at
    at = tuple(key for key in at if key != "settings")
    return any(at[:depth] in stated for depth in range(1, len(at) + 1))


def _described(plan: Plan, frozen: Plan) -> Plan:
    """The words on a model quote its settings, which may now be partly frozen and partly edited."""
    if plan.model is None or (frozen.model and plan.model.settings == frozen.model.settings):
        return plan
    model = plan.model.model_copy(update={"description": plan.model.load(BACKENDS).describe()})
    return plan.model_copy(update={"model": model})


def _merged(was: Any, base: Any, new: Any, stated: Collection[Keys], at: Keys = ()) -> Any:
    """A three-way merge, in which the order of keys counts. To write out today's default is an edit too."""
    if not all(isinstance(side, dict) for side in (was, base, new)):
        is_unedited = _ABSENT not in (base, new) and json.dumps(base) == json.dumps(new) and not _is_stated(at, stated)
        return was if is_unedited or base is new is _ABSENT else new
    is_unit = all(Unit.model_fields.keys() <= side.keys() for side in (was, base, new))
    # An edited unit takes today's version, and a plug-in is whichever is installed.
    if is_unit and (new["plugin"] or (was["method"] != new["method"] and base["settings"] != new["settings"])):
        return new
    keys = was | new if list(base) == list(new) else new | was
    parts = {
        key: _merged(was.get(key, _ABSENT), base.get(key, _ABSENT), new.get(key, _ABSENT), stated, (*at, key))
        for key in keys
    }
    return {key: part for key, part in parts.items() if part is not _ABSENT}
