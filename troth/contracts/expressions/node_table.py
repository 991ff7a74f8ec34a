"""Store expression trees as one list, in which a shared term stands once. statistics/program.py reads it back."""

from typing import Any

from troth.contracts.expressions.terms import Many, Term, members
from troth.records.analysis import StoredNode
from troth.records.expressions import Apply, Calibrated, Constant, Node, ScoreTable


class NodeTable:
    def __init__(self) -> None:
        self.places: dict[StoredNode, int] = {}
        # By identity, since two equal nodes can have different names.
        self._seen: dict[int, tuple[Node, int]] = {}

    def store(self, term: Term) -> int:
        """Its place in the list."""
        node = Apply("members", tuple(members(term)), each=term.each) if isinstance(term, Many) else term
        if id(node) not in self._seen:
            stored = StoredNode(text=node.text, **self._fields(node))
            self._seen[id(node)] = node, self.places.setdefault(stored, len(self.places))
        return self._seen[id(node)][1]

    def _fields(self, node: Node) -> dict[str, Any]:
        match node:
            case Constant():
                return {"op": "constant", "value": node.value}
            case Calibrated():
                return {
                    "op": "calibrated",
                    "name": node.name,
                    "phase": node.phase,
                    "args": [self.store(node.definition)],
                }
            case ScoreTable():
                name = node.condition if isinstance(node.condition, str) else ""
                table = {
                    "op": "table",
                    "phase": node.phase,
                    "name": name,
                    "column": node.column,
                    "filters": node.filters,
                }
                return table | {"args": list(map(self.store, node.children))}
            case Apply():
                each = node.each and (node.each.field, list(map(self.store, node.each.over)))
                args = list(map(self.store, node.args))
                return {"op": node.op, "args": args, "interval": node.interval, "labels": node.labels, "each": each}
        return {"op": "broken"}  # only in the plan of a contract with errors
