"""Decide whether comparisons can hold together, given the ranges of what they compare.

Only true facts are used, and a search that runs out of steps answers "possible". So a sound rule is never refused.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from troth.contracts.expressions.nodes import Apply, Node
from troth.contracts.expressions.ranges import Form, atom, atom_span, exact, form

_STEPS = 30_000
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}

Claim = tuple[Node, bool]
"""A comparison, and the truth value that it should have."""


class _Row(NamedTuple):
    """`form > 0`, or `form >= 0`."""

    form: Form
    strict: bool = False


_Alternatives = list[list[Claim | _Row]]


class _OutOfSteps(Exception):
    pass


def possible(*claims: Claim) -> bool:
    try:
        return _Search().satisfies(claims)
    except _OutOfSteps:
        return True


def _ways(node: Node, wanted: bool) -> _Alternatives:
    """The alternatives that make a claim true, each a list of things that must all hold."""
    if not isinstance(node, Apply):
        return [[]]
    if node.op == "not":
        return [[(node.args[0], not wanted)]]
    if node.op in ("and", "or"):
        needs_all = (node.op == "and") == wanted
        if node.unexpanded:
            # "Some slice" may be a different one in each claim. "Every slice" includes the one that stands for all.
            return [[(node.args[0], wanted)]] if needs_all else [[]] if possible((node.args[0], wanted)) else []
        parts: list[Claim | _Row] = [(arg, wanted) for arg in node.args]
        return [parts] if needs_all else [[part] for part in parts]
    excess = form(node.args[0]).minus(form(node.args[1]))
    match node.op if wanted else _OPPOSITE[node.op]:
        case "==":
            return [[_Row(excess), _Row(excess.times(-1))]]
        case "!=":
            return [[_Row(excess, True)], [_Row(excess.times(-1), True)]]
        case op:
            return [[_Row(excess if op[0] == ">" else excess.times(-1), "=" not in op)]]


def _facts(part: Node) -> Iterator[_Row]:
    """What holds of an atom whatever the data."""
    value = atom(part)
    low, high = atom_span(part)
    if math.isfinite(low):
        yield _Row(value.minus(Form({}, exact(low))))
    if math.isfinite(high):
        yield _Row(Form({}, exact(high)).minus(value))
    if not isinstance(part, Apply) or part.unexpanded:
        return
    if part.op in ("low", "high"):
        lower, upper = (atom(Apply(side, part.args, part.interval)) for side in ("low", "high"))
        yield _Row(form(part.args[0]).minus(lower))
        yield _Row(upper.minus(form(part.args[0])))
        yield _Row(upper.minus(lower), strict=True)
    elif part.op in ("max", "min"):
        yield from (_Row(value.minus(form(arg)).times(1 if part.op == "max" else -1)) for arg in part.args)
    elif part.op == "abs":
        yield from (_Row(value.plus(form(part.args[0]).times(sign))) for sign in (1, -1))


def _cases(part: Node) -> _Alternatives:
    """The values that a maximum, minimum or absolute value can equal, as alternatives."""
    if not isinstance(part, Apply) or part.unexpanded or part.op not in ("max", "min", "abs"):
        return [[]]
    options = [form(arg) for arg in part.args]
    options += [options[0].times(-1)] if part.op == "abs" else []
    return [[_Row(option.minus(atom(part)).times(-1 if part.op == "min" else 1))] for option in options]


class _Search:
    def __init__(self) -> None:
        self.steps = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _STEPS:
            raise _OutOfSteps

    def satisfies(self, claims: Iterable[Claim]) -> bool:
        branches: list[tuple[list[Claim | _Row], list[_Row], set[Node], list[_Alternatives]]]
        branches = [(list(claims), [], set(), [])]
        while branches:
            pending, rows, known, choices = branches.pop()
            rows, known, choices = list(rows), set(known), list(choices)
            while pending:
                self.spend(1)
                item = pending.pop()
                if isinstance(item, _Row):
                    rows.append(item)
                    new = [part for part in item.form.weights if part not in known]
                    known.update(new)
                    pending += [fact for part in new for fact in _facts(part)]
                    found = [_cases(part) for part in new]
                else:
                    found = [_ways(*item)]
                pending += [needed for ways in found if len(ways) == 1 for needed in ways[0]]
                choices += [ways for ways in found if len(ways) != 1]
            if self.is_feasible(rows):
                if not choices:
                    return True
                choices.sort(key=len)
                branches += [(list(way), rows, known, choices[1:]) for way in choices[0]]
        return False

    def is_feasible(self, rows: list[_Row]) -> bool:
        """Fourier-Motzkin elimination, in exact arithmetic."""
        while True:
            self.spend(len(rows) // 10)
            tightest: dict[frozenset[tuple[Node, Fraction]], _Row] = {}
            sides: dict[Node, tuple[list[_Row], list[_Row]]] = defaultdict(lambda: ([], []))
            for row in rows:
                if not row.form.weights:
                    if row.form.constant < 0 or (row.strict and row.form.constant == 0):
                        return False
                    continue
                rival = tightest.setdefault(key := frozenset(row.form.weights.items()), row)
                if (row.form.constant, not row.strict) < (rival.form.constant, not rival.strict):
                    tightest[key] = row
            if not tightest:
                return True
            for row in tightest.values():
                for part, weight in row.form.weights.items():
                    sides[part][weight < 0].append(row)
            part, (floors, ceilings) = min(sides.items(), key=lambda item: len(item[1][0]) * len(item[1][1]))
            self.spend(len(floors) * len(ceilings))
            rows = [row for row in tightest.values() if part not in row.form.weights]
            for floor in floors:
                scaled = floor.form.times(1 / floor.form.weights[part])
                rows += [
                    _Row(
                        scaled.plus(ceiling.form.times(-1 / ceiling.form.weights[part])), floor.strict or ceiling.strict
                    )
                    for ceiling in ceilings
                ]
