"""Whenever the referee holds the state that a stream carries, it is within its budget."""

from collections.abc import Iterator

from troth.auditors.guards.base import GuardContext
from troth.contracts.guard_schema import CarriedBudget
from troth.errors import Finding
from troth.records.evidence import Carried, Check


def check(guard: CarriedBudget, context: GuardContext) -> Check:
    if (carried := context.evidence.carried) is None:
        return Check(checked=0)
    findings = (Finding("carried_budget", message, context.where()) for message in excesses(guard, carried))
    return Check(checked=carried.held, findings=tuple(findings))


def excesses(guard: CarriedBudget, carried: Carried) -> Iterator[str]:
    for unit, used, budget in (("numbers", carried.numbers, guard.numbers), ("bytes", carried.bytes, guard.bytes)):
        if budget is not None and used > budget:
            yield f"a stream carries {used:,} {unit}, over its budget of {budget:,}."
    if guard.values and carried.numbers:
        allowed = f"only whole numbers from {guard.values[0]:,} to {guard.values[1]:,} are allowed"
        if carried.values is None:
            yield f"a stream carries a number that is not whole, where {allowed}."
        elif outside := [value for value in carried.values if not guard.values[0] <= value <= guard.values[1]]:
            yield f"a stream carries the number {outside[-1]:,}, where {allowed}."
