"""Resolve DATA.CONDITION and PHASE.CONDITION.COLUMN to tables."""

import json
from collections.abc import Sequence

from troth.contracts.expressions.terms import Many, Term, unknown_name
from troth.errors import no_such
from troth.records.analysis import Filters
from troth.records.expressions import Calibrated, ExpressionError, Node, ScoreTable
from troth.records.plan import SCORE, PhasePlan, Plan
from troth.records.slices import shown

ATTRIBUTES = ("mean", "low", "high")


def is_source(plan: Plan, name: str) -> bool:
    return name in plan.data or name in plan.phases


def resolve_table(plan: Plan, source: str, condition: str | Calibrated, column: str | None, picks: Filters) -> Term:
    """The table of a condition, or the tables of a sweep's members."""
    if isinstance(condition, Calibrated) or not _is_sweep(plan, condition):
        if picks:
            raise ExpressionError(f'"{condition}" is not a sweep. To slice its items, write [{shown(picks)}].')
        return _table(plan, source, condition, column)
    found: dict[str, Node] = {name: _table(plan, source, name, column) for name in _picked(plan, condition, picks)}
    return next(iter(found.values())) if picks and len(found) == 1 else Many(found)


def _is_sweep(plan: Plan, name: str) -> bool:
    return name in plan.groups and name not in plan.groups[name]


def _picked(plan: Plan, sweep: str, picks: Filters) -> list[str]:
    names = list(plan.groups[sweep])
    factors = plan.sweeps[sweep]
    for param, wanted, excludes in picks:
        if param not in factors:
            raise ExpressionError(no_such(f"param in the sweep {sweep} named", param, factors))
        for word in wanted:
            if not any(_spells(word, value) for value in factors[param]):
                raise ExpressionError(no_such(f"value of {param} like", word, map(_spelling, factors[param])))
        names = [
            name
            for name in names
            if any(_spells(word, plan.conditions[name].params[param]) for word in wanted) != excludes
        ]
    if not names:
        raise ExpressionError(f"no member of {sweep} has {shown(picks)}. To take several values, write name=[a, b].")
    return names


def _spelling(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _spells(word: str, value: object) -> bool:
    try:
        return word == _spelling(value) or (not isinstance(value, bool) and float(word) == value)
    except ValueError:
        return False


def _table(plan: Plan, source: str, condition: str | Calibrated, column: str | None) -> ScoreTable:
    phase = _phase(plan, source, condition.choices if isinstance(condition, Calibrated) else [condition])
    columns = phase.columns
    text = f"{source}.{condition}"
    if column is None and SCORE not in columns:
        raise ExpressionError(f"{text} has no score. Name one of its numbers, as in {text}.{next(iter(columns))}.")
    name = column or SCORE
    if name not in columns:
        raise unknown_name("scores", f"column in {phase.name} named", name, [*columns, *ATTRIBUTES])
    data = phase.items if columns[name].per_item else None
    return ScoreTable(phase.name, condition, name, columns[name], data, text=f"{text}.{column}" if column else text)


def _phase(plan: Plan, source: str, conditions: Sequence[str]) -> PhasePlan:
    if source in plan.phases:
        phases = [plan.phases[source]]
        if not phases[0].columns:
            raise ExpressionError(f'the phase "{source}" records no scores. Name a probe, measure or learn phase.')
    elif not (phases := [phase for phase in plan.written_phases if phase.items == source]):
        raise ExpressionError(f'no phase probes "{source}". Add one, or name a phase, as in PHASE.{conditions[0]}.')
    for condition in conditions:
        phases = [phase for phase in phases if condition in phase.conditions]
        if not phases:
            raise ExpressionError(f'"{source}" does not run for "{condition}". Add it to the phase\'s `conditions`.')
    if len(phases) > 1:
        options = " or ".join(f"{phase.name}.{conditions[0]}" for phase in phases)
        raise ExpressionError(f'"{source}" is probed in {len(phases)} phases. Use PHASE.CONDITION: {options}.')
    return phases[0]
