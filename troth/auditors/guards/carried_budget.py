"""`guards: {carried_budget: ...}`."""

from collections.abc import Iterator

from troth.auditors.guards.base import Guard, GuardContext
from troth.records.evidence import Check
from troth.records.fields import Count
from troth.records.observations import Carried
from troth.records.quantities import Bytes


class CarriedBudget(Guard):
    """What one stream carries from one process to the next must stay within a size."""

    stage = "state_held"
    needs = ("carried_state",)
    counts = "carried states"

    numbers: Count | None = None
    bytes: Bytes | None = None
    values: tuple[int, int] | None = None
    """The least and greatest whole number allowed, so that one number cannot hold several."""

    def refuse_conflicts(self) -> None:
        if self.numbers is None and self.bytes is None:
            raise ValueError("give a limit: `numbers: 256`, `bytes: 1 kB`, or both")
        if self.values and self.values[0] >= self.values[1]:
            raise ValueError("write `values` as [least, greatest]")

    def check(self, context: GuardContext) -> Check:
        if (carried := context.evidence.observed(Carried)) is None:
            return Check(checked=0)
        return Check(checked=carried.held, findings=tuple(map(context.finding, self._excesses(carried))))

    def _excesses(self, carried: Carried) -> Iterator[str]:
        for unit, used, budget in (("numbers", carried.numbers, self.numbers), ("bytes", carried.bytes, self.bytes)):
            if budget is not None and used > budget:
                yield f"a stream carries {used:,} {unit}, over its budget of {budget:,}."
        if self.values and carried.numbers:
            allowed = f"only whole numbers from {self.values[0]:,} to {self.values[1]:,} are allowed"
            if carried.values is None:
                yield f"a stream carries a number that is not whole, where {allowed}."
            elif outside := [value for value in carried.values if not self.values[0] <= value <= self.values[1]]:
                yield f"a stream carries the number {outside[-1]:,}, where {allowed}."
