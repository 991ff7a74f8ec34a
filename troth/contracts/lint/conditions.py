"""Checks on sweeps and on matched conditions."""

from collections.abc import Iterator

from troth.contracts.analysis_schema import Match
from troth.errors import no_such
from troth.records.canonical import canonical
from troth.records.fields import Problem
from troth.records.plan import Plan
from troth.records.yaml_reader import Location


def lint_conditions(plan: Plan) -> Iterator[Problem]:
    owners = {name: name for name in plan.groups}
    for group, members in plan.groups.items():
        for member in members:
            if (owner := owners.setdefault(member, group)) != group:
                message = f'this sweep makes a condition named "{member}", and so does "{owner}". Rename one.'
                yield Problem(("conditions", group, "sweep"), message)
    for index, match in enumerate(plan.contract.matched):
        yield from _matched(plan, match, ("matched", index))


def _matched(plan: Plan, match: Match, at: Location) -> Iterator[Problem]:
    known = plan.groups | plan.params
    if unknown := [name for name in match.conditions if name not in known]:
        yield from (Problem((*at, "conditions"), no_such("condition", name, known)) for name in unknown)
        return
    first, *others = plan.conditions(match.conditions)
    if not others:
        yield Problem((*at, "conditions"), "one condition matches nothing. List two or more, or a sweep.")
        return
    traits = {name: _traits(plan, name) for name in (first, *others)}
    varying = []
    for kind, name in sorted({key for found in traits.values() for key in found}):
        values = {condition: found.get((kind, name), "absent") for condition, found in traits.items()}
        if other := next((condition for condition in others if values[condition] != values[first]), None):
            varying.append(name)
            if name not in match.vary:
                contrast = f"{values[first]:.60} in {first}, {values[other]:.60} in {other}"
                yield Problem(
                    at, f'they also differ in the {kind} "{name}": {contrast}. Align it, or add it to `vary`.'
                )
    for name in match.vary:
        if name not in varying:
            yield Problem((*at, "vary"), f'these conditions do not differ in "{name}". Make them differ, or remove it.')


def _traits(plan: Plan, condition: str) -> dict[tuple[str, str], str]:
    """All that shapes a condition's answers: its params, the phases that teach it, and what is done to its state."""
    own, owner = plan.spec(condition), plan.owner(condition)
    traits = {("param", name): canonical(value).decode() for name, value in plan.params[condition].items()}
    if owner in plan.params:  # a borrowed state was learned under its owner's params
        learned = {name: canonical(value).decode() for name, value in plan.params[owner].items()}
        traits |= {
            ("lesson's param", name): value
            for name, value in learned.items()
            if traits.get(("param", name)) != value and own.state_of
        }
    changes = {"permute": plan.spec(owner).permute, "zero": own.zero, "swap": own.swap}
    taught = [phase for phase in plan.contract.phases if phase.learn and owner in plan.running(phase)]
    return (
        traits
        | {("key", key): str(value) for key, value in changes.items() if value}
        | {("phase", phase.name): "run" for phase in taught}
    )
