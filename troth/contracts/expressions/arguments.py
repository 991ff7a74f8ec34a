"""Checks of what a function of the language is given."""

from typing import NamedTuple

from troth.auditors.statistics.ranges import form
from troth.records.analysis import IntervalSpec
from troth.records.expressions import (
    ARITHMETIC,
    COMPARISONS,
    LOGIC,
    Apply,
    Constant,
    ExpressionError,
    Kind,
    Node,
    ScoreTable,
    tables,
)
from troth.records.plan import Plan


class Scope(NamedTuple):
    """What some functions read from the plan."""

    interval: IntervalSpec
    plan: Plan


def number(node: Node) -> Node:
    if node.kind is Kind.CHOICE:
        raise ExpressionError(f"{node} names a condition. Use it as one, as in DATA.{node}.")
    if node.kind is Kind.TRUTH:
        raise ExpressionError(f"`{node}` is a comparison, where a number is needed. count(...) counts comparisons.")
    return node


def truth(node: Node) -> Node:
    if node.kind is not Kind.TRUTH:
        raise ExpressionError(f"`{node}` is {node.kind.value}, where a comparison is needed, such as gain.low > 0.")
    return node


def figure(node: Node) -> Node:
    if number(node).kind is not Kind.FIGURE:
        raise ExpressionError(f"{node} is {node.kind.value}, so it has no bounds. Compare it as it is.")
    return node


def literal(node: Node, what: str, low: float, high: float) -> Constant:
    value = form(number(node))
    if value.weights or not low <= value.constant <= high:
        raise ExpressionError(f"{what} must be a number from {low:g} to {high:g}, but is {node}.")
    return Constant(float(value.constant))


def scorewise(*nodes: Node) -> tuple[Node, ...]:
    """Check that nodes can be worked out score by score, on the same items."""
    for node in nodes:
        _check_scorewise(node)
        if not tables(node):
            raise ExpressionError(f"{node} is not a table of scores. Give one, such as holdout.treated.")
    if len({(table.data, table.filters) for table in tables(*nodes) if table.data}) > 1:
        shown = ", ".join(map(str, nodes))
        raise ExpressionError(f"{shown} mixes different items, which do not pair up. Summarise each table by itself.")
    return nodes


def _check_scorewise(node: Node) -> None:
    if not isinstance(node, Apply) or node.kind is Kind.FIXED:
        return
    # A named ratio is a ratio of means. Taking it score by score would quietly change its meaning.
    is_table = node.op == "metric" and all(
        isinstance(part, ScoreTable) or part.kind is Kind.FIXED for part in form(node).weights
    )
    if not (is_table or node.op in (*ARITHMETIC, *COMPARISONS, *LOGIC)):
        raise ExpressionError(f"{node} is one number, where a table of scores is needed. Write the tables out here.")
    for arg in node.args:
        _check_scorewise(arg)
