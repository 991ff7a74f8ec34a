"""Values as a table holds them, where one column of text serves for numbers, lists and null."""

import ast
import json

from troth.phases.obligations.monitor.series import list_in
from troth.phases.obligations.spec import ObligationTerms

NULL = "null"


def order_as_json(text: str) -> str | None:
    """From JSON, or from a list as Python prints it, which is what pandas writes. None where it is no list."""
    if list_in(text) is not None:
        return text
    try:
        items = ast.literal_eval(text)
        return json.dumps(items, ensure_ascii=False) if isinstance(items, list | tuple) else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def verbatim_events(contract: ObligationTerms) -> set[str]:
    """Their values are kept as they are written."""
    return {each.update.event for each in contract.obligations.values() if each.fidelity.kind == "verbatim"}
