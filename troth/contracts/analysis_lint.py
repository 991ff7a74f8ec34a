"""Checks on metrics, rules, gates and calibrated values."""

from collections.abc import Iterator

from troth.contracts.fields import Problem
from troth.contracts.plan import Plan


def lint_analysis(plan: Plan) -> Iterator[Problem]:
    """Problems in the analysis. The rest of the plan may hold broken references of its own."""
    yield from ()


def hypothesis_names(plan: Plan) -> list[str]:
    """The names that get a verdict."""
    return list(plan.contract.hypotheses)


def sliced_fields(plan: Plan) -> dict[str, set[str]]:
    """For each data set, the fields that an expression slices by."""
    return {}
