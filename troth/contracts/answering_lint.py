"""Checks of an adapter and of choices against the rest of the contract."""

from collections.abc import Iterator

from troth.errors import no_such
from troth.phases.probe.spec import CONFIDENCE
from troth.records.fields import Problem
from troth.records.plan import Plan


def lint_answering(plan: Plan) -> Iterator[Problem]:
    contract = plan.contract
    for index, phase in enumerate(contract.phases):
        at = ("phases", index, "choices")
        if phase.choices and contract.model is None:
            yield Problem(at, "it is the referee's model that chooses, and the contract has none. Add `model:`.")
        if phase.choices and CONFIDENCE in (*phase.numbers, *plan.scores):
            yield Problem(at, f'the referee measures a "{CONFIDENCE}" here. Give your number or score another name.')
    if contract.model is None or (adapter := contract.model.adapter) is None:
        return
    at_adapter = ("model", "adapter")
    if not any(phase.learn for phase in contract.phases):
        yield Problem(at_adapter, "an adapter is a learned state, and no phase learns. Add one, or remove it.")
    for name in adapter.conditions or ():
        if name not in plan.groups | plan.params:
            yield Problem((*at_adapter, "conditions"), no_such("condition", name, plan.groups | plan.params))
        elif (owner := plan.owner(plan.conditions([name])[0])) not in plan.conditions(adapter.conditions):
            yield Problem((*at_adapter, "conditions"), f'"{name}" uses the state of "{owner}". Name that condition.')
