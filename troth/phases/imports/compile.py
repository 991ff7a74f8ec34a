"""Checks of import phases against the rest of the contract."""

from collections.abc import Iterator

from troth.contracts.expressions.table_names import ATTRIBUTES
from troth.contracts.lint.analysis import sliced_fields
from troth.errors import no_such
from troth.records.fields import Problem
from troth.records.plan import Plan


def lint_imports(plan: Plan) -> Iterator[Problem]:
    for index, phase in enumerate(plan.contract.phases):
        if (spec := phase.imports) is None:
            continue
        at = ("phases", index, "import")
        if spec.data and spec.data not in plan.contract.data:
            yield Problem((*at, "items"), no_such("data set", spec.data, plan.contract.data))
        elif spec.data and plan.contract.data[spec.data].sealed:
            yield Problem((*at, "items"), "your own tools read these items, so they cannot be sealed. Unseal them.")
        if not spec.data and sliced_fields(plan).get(phase.name):
            yield Problem((*at, "items"), "to slice these items by a field, name a data set that lists them.")
        for name in (name for name in spec.numbers if name in ATTRIBUTES):
            yield Problem((*at, "numbers"), f'"{name}" has a meaning already. Write OTHER_NAME: {name}.')
        first: dict[str, str] = {}
        for name in plan.conditions(phase.conditions) if spec.condition is None else ():
            if (twin := first.setdefault(repr(sorted(plan.params.get(name, {}).items())), name)) != name:
                yield Problem(at, f"no param tells {twin} from {name}. Add `condition: FIELD`, or give them params.")
