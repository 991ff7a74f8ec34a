"""Lists, as JSON holds them and as a table holds them in text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_LONGEST_LIST_AS_TEXT = 20_000


def texts_listed(cell: str) -> list[str] | None:
    """The texts of a list that a table holds as text, in JSON's or Python's spelling."""
    if cell[:2] in ('["', "['") and len(cell) < _LONGEST_LIST_AS_TEXT:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            # numpy prints a list with no commas, which Python would read as one long text.
            texts = ast.literal_eval(re.sub(r"(?<=[^\\\[ ]['\"])\s+(?=['\"])", ", ", cell))
            if isinstance(texts, list) and all(isinstance(text, str) for text in texts):
                return texts
    return None


def as_list(value: Any) -> list[Any] | None:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError, RecursionError:
            return texts_listed(value.strip())
    return value if isinstance(value, list) else None


def is_same_list(answer: Any, right: Any) -> bool:
    return (wanted := as_list(right)) is not None and as_list(answer) == wanted


def alternatives_in(expected: Any) -> list[Any]:
    """The members that `exact` takes as right by themselves. A list of numbers has none, or its first would do."""
    members = as_list(expected) or []
    is_wrapped = len(members) == 1 and isinstance(members[0], list)  # as [["B", "I", "O"]] is
    return members if any(isinstance(member, str) for member in (members[0] if is_wrapped else members)) else []
