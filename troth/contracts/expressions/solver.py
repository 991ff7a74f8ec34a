"""Decide whether comparisons can hold together, given the ranges of what they compare.

Only true facts are used, and a search that runs out of steps answers "possible". So a sound rule is never refused.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from troth.auditors.statistics.ranges import Form, atom, atom_span, exact, form
from troth.contracts.expressions.elimination import Inequality, inequality, is_feasible
from troth.records.expressions import Apply, Node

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


@lru_cache(maxsize=2**12)  # a command may read one contract several times
def possible(*claims: Claim) -> bool:
    try:
        return _Search().satisfies(claims)
    except _OutOfSteps:
        return True


@lru_cache(maxsize=2**12)
def _ways(node: Node, wanted: bool) -> _Alternatives:
    """The alternatives that make a claim true, each a list of things that must all hold."""
    if not isinstance(node, Apply):
        return [[]]
    if node.op == "not":
        return [[(node.args[0], not wanted)]]
    if node.op in ("and", "or"):
        needs_all = (node.op == "and") == wanted
        if node.each:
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


@lru_cache(maxsize=2**12)
def _facts(part: Node) -> tuple[_Row, ...]:
    """What holds of an atom whatever the data."""
    return tuple(_find_facts(part))


def _find_facts(part: Node) -> Iterator[_Row]:
    value = atom(part)
    low, high = atom_span(part)
    if math.isfinite(low):
        yield _Row(value.minus(Form({}, exact(low))))
    if math.isfinite(high):
        yield _Row(Form({}, exact(high)).minus(value))
    if not isinstance(part, Apply) or part.each:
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


@lru_cache(maxsize=2**12)
def _cases(part: Node) -> _Alternatives:
    """The values that a maximum, minimum or absolute value can equal, as alternatives."""
    if not isinstance(part, Apply) or part.each or part.op not in ("max", "min", "abs"):
        return [[]]
    options = [form(arg) for arg in part.args]
    options += [options[0].times(-1)] if part.op == "abs" else []
    return [[_Row(option.minus(atom(part)).times(-1 if part.op == "min" else 1))] for option in options]


class _Search:
    def __init__(self) -> None:
        self.steps = 0
        self.numbers: dict[Node, int] = {}

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _STEPS:
            raise _OutOfSteps

    def satisfies(self, claims: Iterable[Claim]) -> bool:
        branches: list[tuple[list[Claim | _Row], list[Inequality], set[Node], list[_Alternatives]]]
        branches = [(list(claims), [], set(), [])]
        while branches:
            pending, rows, known, choices = branches.pop()
            rows, known, choices = list(rows), set(known), list(choices)
            while pending:
                self.spend(1)
                item = pending.pop()
                if isinstance(item, _Row):
                    rows.append(self.in_whole_numbers(item))
                    new = [part for part in item.form.weights if part not in known]
                    known.update(new)
                    pending += [fact for part in new for fact in _facts(part)]
                    found = [_cases(part) for part in new]
                else:
                    found = [_ways(*item)]
                pending += [needed for ways in found if len(ways) == 1 for needed in ways[0]]
                choices += [ways for ways in found if len(ways) != 1]
            if is_feasible(rows, self.spend):
                if not choices:
                    return True
                choices.sort(key=len)
                branches += [(list(way), rows, known, choices[1:]) for way in choices[0]]
        return False

    def in_whole_numbers(self, row: _Row) -> Inequality:
        weights, constant = row.form.weights, row.form.constant
        scale = math.lcm(*(weight.denominator for weight in weights.values()))
        whole = {
            self.numbers.setdefault(part, len(self.numbers)): weight.numerator * scale // weight.denominator
            for part, weight in weights.items()
        }
        return inequality(whole, constant.numerator * scale, constant.denominator, row.strict)
