"""Checks that `frozen_model` can see what it is asked to."""

from collections.abc import Iterator

from troth.errors import no_such
from troth.records.fields import Problem
from troth.records.plan import Cell, Plan

_AT = ("guards", "frozen_model")


def lint_adaptation(plan: Plan) -> Iterator[Problem]:
    if (guard := plan.contract.guards.frozen_model) is None:
        return
    if plan.contract.model:
        if guard.may_change:
            message = "the referee's model never changes. Remove this, or remove `model` and watch your own module."
            yield Problem((*_AT, "may_change"), message)
        return
    watched, owners = plan.conditions(guard.conditions), dict[str, str]()
    for name in guard.may_change:
        at = (*_AT, "may_change", name)
        if name not in plan.groups | plan.params:
            yield Problem(at, no_such("condition", name, plan.groups | plan.params))
        elif not set(members := plan.conditions([name])) <= set(watched):
            yield Problem(at, "the guard does not watch this condition. Add it to the guard's `conditions`.")
        elif others := {owners.setdefault(member, name) for member in members} - {name}:
            yield Problem(at, f'"{min(others)}" covers this condition too. Keep one.')
    probes = [(phase, name) for phase in plan.contract.phases if phase.probe for name in plan.running(phase)]
    probes = [(phase, name) for phase, name in probes if name in watched]
    if not probes:
        yield Problem(_AT, "with no `model`, this guard watches probes, and its conditions have none. Remove it.")
    for phase, name in probes:
        if phase.stream:
            yield Problem(_AT, f'this guard cannot watch the streams of "{name}". Leave it out with `conditions`.')
            break
        if not plan.lineage(Cell(phase.name, name, 0)):
            message = f'this guard watches a model or a learned module, and "{name}" has neither in {phase.name}.'
            yield Problem(_AT, f"{message} Add `model:`, or an earlier learn phase that returns the module's tensors.")
            break
