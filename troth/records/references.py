"""Names in a contract that its plan does not define."""

from collections.abc import Iterable, Iterator

from troth.errors import no_such
from troth.records.fields import Location, Problem
from troth.records.plan import Plan


def unknown_conditions(plan: Plan, names: Iterable[str], at: Location) -> Iterator[Problem]:
    for name in (name for name in names if name not in plan.conditions and name not in plan.groups):
        yield Problem(at, no_such("condition", name, plan.groups | plan.conditions), missing=("conditions", name))
