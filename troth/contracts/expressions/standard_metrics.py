"""The functions that give the field's standard metrics: by class, over a data set, and over a sweep."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from troth.auditors.scorers.base import GRADED
from troth.auditors.statistics.ranges import form, span
from troth.contracts.expressions.arguments import Scope, figure, number, scorewise
from troth.contracts.expressions.terms import Many, Term, members
from troth.contracts.phase import compiler_of
from troth.records.analysis import Filter
from troth.records.expressions import Constant, ExpressionError, Node, ScoreTable, apply, tables, unwrapped
from troth.records.plan import PREDICTED, SCORE
from troth.records.slices import sliced
from troth.registry import name_of

_TOKENS = "tokens"


def by_class(op: str, scope: Scope, scores: Node, name: Node | None = None) -> Node:
    """Precision, recall or F1, of the class `name` or averaged over all."""
    table = unwrapped(scores)
    if not (isinstance(table, ScoreTable) and table.column == SCORE):
        raise ExpressionError(f"{scores} is not a table of the main score. Give one, such as holdout.treated.")
    field, phase = scope.plan.scores[SCORE].against or "expected", scope.plan.phases[table.phase]
    if (column := compiler_of(phase.method).columns_on_demand.get(PREDICTED)) is None:
        raise ExpressionError(f'classes are counted from answers, and "{phase.name}" is no plain probe phase.')
    if (scorer := name_of(scope.plan.scores[SCORE].method)) in GRADED:
        raise ExpressionError(f"classes need a score that is right or wrong, and `score: {scorer}` is graded.")
    named = [sliced(table, (Filter(field, (str(name),)),))] if name else []
    return apply(op, table, replace(table, column=PREDICTED, spec=column, text=""), *named)


def auroc(confidence: Node, scores: Node) -> Node:
    if not all(table.data for table in tables(*scorewise(number(confidence), scores))):
        raise ExpressionError("auroc needs a confidence and a score for each item. Use the columns of a probe phase.")
    return apply("auroc", confidence, scores)


def perplexity(scope: Scope, scores: Node, tokens: Node | None = None) -> Node:
    if span(number(scores)) == (0, 1):
        raise ExpressionError(f"{scores} runs from 0 to 1. A perplexity needs log-likelihoods, or losses.")
    table = unwrapped(scores)
    if tokens is None and isinstance(table, ScoreTable) and _TOKENS in scope.plan.phases[table.phase].columns:
        tokens = replace(table, column=_TOKENS, spec=scope.plan.phases[table.phase].columns[_TOKENS], text="")
    scorewise(scores, *([number(tokens)] if tokens else []))
    return apply("exp", apply("token_loss", scores, tokens or Constant(1)))


def _curve(scope: Scope, args: Sequence[Term]) -> tuple[list[float], list[Node]]:
    """The positions of a list's members, and the members."""
    curve, *along = args
    if not isinstance(curve, Many) or curve.each or len(along) > 1:
        raise ExpressionError("give a sweep, as in slope(holdout.grid), or two lists, as in slope([a, b], [1, 2]).")
    nodes = [figure(node) for node in members(curve)]
    if along and isinstance(along[0], Many):
        forms = [form(number(node)) for node in members(along[0])]
        if len(forms) != len(nodes) or any(found.weights for found in forms):
            raise ExpressionError(f"give {len(nodes)} fixed numbers as the positions, one for each member.")
        positions = [float(found.constant) for found in forms]
    else:
        positions = _swept_values(scope, list(curve.members), str(along[0]) if along else None)
    if len(set(positions)) < 2:
        raise ExpressionError("every member has the same position, so there is no curve.")
    return positions, nodes


def _swept_values(scope: Scope, conditions: Sequence[str], param: str | None) -> list[float]:
    if not all(name in scope.plan.conditions for name in conditions):
        raise ExpressionError("this list is no sweep. Give its positions too, as in slope([a, b], [1, 2]).")
    each = [scope.plan.conditions[name].params for name in conditions]
    varied = [name for name in each[0] if any(params.get(name) != each[0][name] for params in each)]
    if param not in varied and (param or len(varied) != 1):
        raise ExpressionError(f"name the param to go along as a second value: {' or '.join(varied)}.")
    values = [params[param or varied[0]] for params in each]
    if not all(type(value) in (int, float) for value in values):
        raise ExpressionError(f"{param or varied[0]} is not always a number. Give a list of positions instead.")
    return list(map(float, values))


def _weighted(weights: Sequence[float], nodes: Sequence[Node]) -> Node:
    return apply("+", *(apply("*", Constant(weight), node) for weight, node in zip(weights, nodes, strict=True)))


def slope(scope: Scope, *args: Term) -> Node:
    positions, nodes = _curve(scope, args)
    centred = [position - sum(positions) / len(positions) for position in positions]
    return _weighted([offset / sum(other**2 for other in centred) for offset in centred], nodes)


def auc(scope: Scope, *args: Term) -> Node:
    """By the trapezoid rule. Members at one position are averaged."""
    positions, nodes = _curve(scope, args)
    widths: dict[float, float] = defaultdict(float)
    for left, right in pairwise(sorted(set(positions))):
        widths[left] += (right - left) / 2
        widths[right] += (right - left) / 2
    return _weighted([widths[position] / positions.count(position) for position in positions], nodes)


def spearman(scope: Scope, *args: Term) -> Node:
    positions, nodes = _curve(scope, args)
    return apply("spearman", *map(Constant, positions), *nodes)
