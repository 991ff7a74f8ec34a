"""What an expression stands for while it is compiled: one node, or several."""

from collections.abc import Iterable
from dataclasses import dataclass

from troth.errors import no_such
from troth.records.expressions import Each, ExpressionError, Node


@dataclass(frozen=True)
class Many:
    """Several nodes that operators take one by one: a sweep, a list, or the slices of a field."""

    members: dict[str, Node]
    each: Each | None = None
    """For slices. The one member then stands for each of them."""


Term = Node | Many


def members(term: Term) -> list[Node]:
    return list(term.members.values()) if isinstance(term, Many) else [term]


def unknown_name(section: str, kind: str, name: str, known: Iterable[str]) -> ExpressionError:
    return ExpressionError(no_such(kind, name, known), missing=(section, name))
