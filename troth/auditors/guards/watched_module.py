"""`frozen_model` on any torch module: only what the contract lists may change, and a reset leaves nothing behind."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from troth.auditors.guards.base import MOST_FINDINGS, GuardContext, matching
from troth.errors import Finding
from troth.records.evidence import Check
from troth.records.watched_modules import Allowance, ModuleObservation, Movements, Repeats, TensorChange

_MOST_NAMES = 5
_ROUNDING = {"rel_tol": 1e-3, "abs_tol": 1e-6}
_LEFT_BEHIND = "Something outlasts the reset, such as an optimiser's momentum, a schedule or a random generator."


def check(context: GuardContext, allowance: Allowance | None) -> Check:
    if not context.phase.scores_answers:
        return Check(checked=0)
    if (seen := context.evidence.observed(ModuleObservation)) is None or not seen.tensors:
        message = "no module with tensors was watched. Call run.watch(module) once it holds the learned state."
        return Check(checked=0, findings=(context.finding(message),))
    findings = map(context.finding, [*breaches(allowance, seen, "run.watch"), *idleness(seen)])
    return Check(checked=seen.digests, findings=(*findings, *_other_answers(context, allowance))[:MOST_FINDINGS])


def breaches(allowance: Allowance | None, seen: ModuleObservation, watch: str) -> Iterator[str]:
    """`watch` is the call that puts a further module under the guard."""
    if seen.unreadable:
        yield f"{some_of(seen.unreadable)} cannot be digested whole, being meta, lazy, sparse or quantised."
    if seen.not_in_state:
        yield f"the learned state lacks the watched module's {some_of(seen.not_in_state)}. Use the same names in both."
    if seen.unlike_state:
        yield f"the watched module did not begin equal to the learned state: {some_of(seen.unlike_state)}."
    forbidden = [change for change in seen.changed if not _allows(allowance, change)]
    for how in dict.fromkeys(change.how for change in forbidden):
        names = some_of([f"{change.tensor} ({change.layer})" for change in forbidden if change.how == how])
        yield f"the watched module {how}: {names}. The contract lets {_described(allowance)} change."
    if seen.unwatched:
        yield f"layers ran that were not watched: {some_of(seen.unwatched)}. Give each module and each copy to {watch}."
    if seen.not_reset:
        yield f"a reset did not restore {some_of(seen.not_reset)}."
    elif drifted := {
        name for at, moved in seen.moved.items() for name in _drifted(moved, seen.moved_again.get(at, {}))
    }:
        yield f"a new worker adapted {some_of(sorted(drifted))} otherwise to the same items. {_LEFT_BEHIND}"


def idleness(seen: ModuleObservation) -> Iterator[str]:
    if not seen.digests:
        yield "the watched module never ran, so nothing shows that it gave the answers."


def some_of(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(list(names)[:_MOST_NAMES]) + more


def _allows(allowance: Allowance | None, change: TensorChange) -> bool:
    if allowance is None:
        return False
    lists = (change.tensor, allowance.tensors), (change.layer, allowance.layers)
    return all(matching([name], patterns) for name, patterns in lists if patterns)


def _described(allowance: Allowance | None) -> str:
    if allowance is None:
        return "nothing"
    layers = f" in {some_of(allowance.layers)} layers" if allowance.layers else ""
    return f"only {some_of(allowance.tensors) or 'tensors'}{layers}"


def _drifted(first: Movements, again: Movements) -> Iterator[str]:
    return (name for name in first | again if not _alike(first.get(name, 0.0), again.get(name, 0.0)))


def _other_answers(context: GuardContext, allowance: Allowance | None) -> Iterator[Finding]:
    answers, repeats = context.transcript.answers, (context.transcript.observed(Repeats) or Repeats(answers=())).answers
    if allowance and allowance.reset_every and len(answers) > allowance.reset_every and not repeats:
        yield context.finding("resets were owed, and no new worker tested them.")
    rows = [again.row for again in repeats if again.row < len(answers) and not _alike(again.answer, answers[again.row])]
    if rows:
        message = (
            f"a new worker gave another answer to {len(rows)} of the {len(repeats)} items that it was given again."
        )
        yield context.finding(f"{message} {_LEFT_BEHIND}", rows[0])


def _alike(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, **_ROUNDING)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_alike, one, other, strict=False))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_alike(one[key], other[key]) for key in one)
    return bool(one == other)
