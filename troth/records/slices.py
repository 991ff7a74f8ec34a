"""Narrow an expression to some of its items."""

from collections.abc import Callable
from dataclasses import replace

from troth.records.analysis import Filter, Filters
from troth.records.expressions import Apply, ExpressionError, Node, ScoreTable, bracketed, tables


def shown(filters: Filters) -> str:
    return ", ".join(f"{name}{'!' * excludes}={'|'.join(values) or '*'}" for name, values, excludes in filters)


def sliced(node: Node, filters: Filters) -> Node:
    """The same node on only those items that pass the filters."""
    if not any(table.data for table in tables(node)):
        raise ExpressionError(f"{node} has no items to slice. Slice the scores of a probe phase.")
    narrowed = with_tables(node, lambda old: (*old, *filters), lambda text: f"{text}[{shown(filters)}]")
    return narrowed.named(f"{bracketed(node)}[{shown(filters)}]")


def with_tables(node: Node, refilter: Callable[[Filters], Filters], rename: Callable[[str], str]) -> Node:
    """The node with other filters on each of its tables, and other names for the terms that hold one."""
    text = node.text and rename(node.text)
    if isinstance(node, Apply):
        return replace(node, args=tuple(with_tables(arg, refilter, rename) for arg in node.args), text=text)
    if not (isinstance(node, ScoreTable) and node.data):
        return node
    wanted: dict[str, tuple[str, ...]] = {}
    filters = refilter(node.filters)
    for name, values, _ in (choice for choice in filters if choice.values and not choice.excludes):
        wanted[name] = tuple(value for value in values if value in wanted.get(name, values))
        if not wanted[name]:
            raise ExpressionError(f"{text} can hold no item. To take several values, write {name}=[a, b].")
    others = {other for other in filters if other.excludes or not other.values}
    return replace(node, filters=tuple(sorted([*(Filter(*pair) for pair in wanted.items()), *others])), text=text)
