"""P-values, and Holm's correction of a family of them."""

import math

from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import EvidenceError
from troth.auditors.statistics.figures import Figure
from troth.auditors.statistics.sampling import IntervalMethod
from troth.records.expressions import Apply, Node, apply

_SMALLEST_P = 1e-16


def p_value(evaluator: Evaluator, node: Apply) -> float | None:
    claim, spec = node.args[0], node.interval
    assert isinstance(claim, Apply) and spec
    excess = apply("-", *claim.args)
    if not evaluator.bounds(excess, spec).is_known:
        return None
    if evaluator.bounds_are == "estimates" and claim.op != "!=":
        return float(not evaluator.holds(claim))
    figure, method = evaluator.figure(excess), evaluator.interval_method(spec.over)
    signs = (1, -1) if claim.op == "!=" else (1,) if claim.op[0] == ">" else (-1,)
    found = evaluator.correction.p_value(min(_one_sided(figure, sign, method) for sign in signs))
    return min(len(signs) * found, 1)


def _one_sided(figure: Figure, sign: int, method: IntervalMethod) -> float:
    """The smallest tail at which the interval clears zero, so that tests and intervals never disagree."""
    if not figure.clears_zero(sign, 0.5, method):
        return 1 - _one_sided(figure, -sign, method) if figure.clears_zero(-sign, 0.5, method) else 0.5
    fails, clears = math.log(_SMALLEST_P), math.log(0.5)
    while clears - fails > 1e-11:
        middle = (fails + clears) / 2
        fails, clears = (fails, middle) if figure.clears_zero(sign, math.exp(middle), method) else (middle, clears)
    return math.exp(clears)


def holm(p_values: list[float]) -> float:
    """The first p-value, adjusted by Holm's step-down method for the whole list."""
    ordered = sorted(p_values)
    return min(1, max((len(ordered) - rank) * p for rank, p in enumerate(ordered) if p <= p_values[0]))


def holm_p_value(evaluator: Evaluator, node: Apply) -> float | None:
    first = evaluator.value(node.args[0])
    return None if first is None else holm([first, *(_sibling(evaluator, test) for test in node.args[1:])])


def _sibling(evaluator: Evaluator, test: Node) -> float:
    """Another test of the family. If it has no sound p-value, it is taken as the least helpful one."""
    try:
        value = None if test in evaluator.withheld else evaluator.value(test)
    except EvidenceError:
        return 1
    return 1 if value is None else value
