"""Checks on sweeps and on matched conditions."""

from collections.abc import Iterator

from troth.contracts.analysis_schema import Match
from troth.contracts.expressions.analysis import CompiledAnalysis
from troth.records.canonical import canonical
from troth.records.fields import Location, Problem
from troth.records.plan import Plan
from troth.records.references import unknown_conditions


def lint_conditions(analysis: CompiledAnalysis) -> Iterator[Problem]:
    plan = analysis.plan
    owners = {name: name for name in plan.groups}
    for group, members in plan.groups.items():
        for member in members:
            if (owner := owners.setdefault(member, group)) != group:
                message = f'this sweep makes a condition named "{member}", and so does "{owner}". Rename one.'
                yield Problem(("conditions", group, "sweep"), message)
    for index, match in enumerate(analysis.spec.matched):
        yield from _matched(plan, match, ("matched", index))


def _matched(plan: Plan, match: Match, at: Location) -> Iterator[Problem]:
    if unknown := list(unknown_conditions(plan, match.conditions, (*at, "conditions"))):
        yield from unknown
        return
    first, *others = plan.expand(match.conditions)
    if not others:
        yield Problem((*at, "conditions"), "one condition matches nothing. List two or more, or a sweep.")
        return
    features = {name: _features(plan, name) for name in (first, *others)}
    varying = []
    for kind, name in sorted({key for found in features.values() for key in found}):
        values = {condition: found.get((kind, name), "absent") for condition, found in features.items()}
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


def _features(plan: Plan, condition: str) -> dict[tuple[str, str], str]:
    """All that shapes a condition's answers: its params, the phases that teach it, and what is done to its state."""
    spec, owner = plan.conditions[condition], plan.owner(condition)
    features = {("param", name): canonical(value).decode() for name, value in spec.params.items()}
    if spec.state_of and owner in plan.conditions:  # a borrowed state was learned under its owner's params
        learned = {name: canonical(value).decode() for name, value in plan.conditions[owner].params.items()}
        features |= {
            ("lesson's param", name): value for name, value in learned.items() if features.get(("param", name)) != value
        }
    changes = {"permute": plan.condition(owner).permute, "zero": spec.zero, "swap": spec.swap}
    taught = [phase for phase in plan.phases.values() if phase.makes_state and owner in plan.running(phase)]
    return (
        features
        | {("key", key): str(value) for key, value in changes.items() if value}
        | {("phase", phase.name): "run" for phase in taught}
    )
