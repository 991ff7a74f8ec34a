"""Which conditions a guard or an adapter reaches, given those that it names."""

from collections.abc import Collection, Sequence

from troth.records.cells import EVERY_CONDITION
from troth.records.plan import Plan


def users_of_states(plan: Plan, owners: Sequence[str] | None) -> tuple[str, ...]:
    """The conditions that use the states of `owners`. None stands for all, and for a state that all inherit."""
    if owners is None:
        return (*plan.conditions, EVERY_CONDITION)
    learning = set(plan.expand(owners))
    return tuple(name for name in plan.conditions if plan.owner(name) in learning)


def watched_conditions(plan: Plan, named: Sequence[str] | None, needs: Collection[str]) -> tuple[str, ...]:
    """A state is watched wherever it is learned, by the guards of those that use it."""
    users = plan.expand(named)
    donors = (swap.donor for user in users if (swap := plan.condition(user).swap))
    return tuple(dict.fromkeys([*users, *map(plan.owner, [*users, *donors])] if "state" in needs else users))
