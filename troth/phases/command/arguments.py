"""A phase's `command`: how it is written, and how its placeholders are filled. No shell ever reads it."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from troth.records.canonical import as_text
from troth.records.fields import spelling

CELL_PLACEHOLDERS = ("seed", "condition", "phase")
FILE_PLACEHOLDERS = ("rows", "inputs", "state", "out")

_PLACEHOLDER = re.compile(r"\{(\{[\w.-]+\})\}|\{([A-Za-z_][\w.-]*)\}")
_OPERATOR = re.compile(r"\|\|?|&&?|;|[12&]?>>?(&[12])?|<")


def _argument(value: object) -> object:
    if isinstance(value, dict) and list(value.values()) == [None]:  # how YAML reads a bare {seed} in a list
        return f"{{{next(iter(value))}}}"
    return str(value).lower() if isinstance(value, bool) else spelling(value)


def split_command(value: object) -> object:
    if isinstance(value, str):
        try:
            value = shlex.split(re.sub(r"(?<=\s)\\\s", " ", value))
        except ValueError as error:
            raise ValueError(f"this line cannot be split into arguments ({error}). Close each quote") from None
        if operator := next(filter(_OPERATOR.fullmatch, value), None):
            raise ValueError(f"no shell runs this line, so `{operator}` means nothing. Put the line in a .sh script")
    if not isinstance(value, list):
        return value
    arguments = [_argument(item) for item in value]
    if not arguments or arguments[0] == "" or "\0" in "".join(map(str, arguments)):
        raise ValueError("give a program and its arguments, as in: python train.py --seed {seed}")
    if re.match(r"\w+=", str(arguments[0])):
        raise ValueError(f"no shell runs this line. To set a variable, begin with: env {arguments[0]}")
    return arguments


def placeholders(command: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for part in command for _, name in _PLACEHOLDER.findall(part) if name))


def filled(command: Iterable[str], values: Mapping[str, Any]) -> list[str]:
    """A value never splits an argument, and is never searched for placeholders. One with no value is left as it is.

    A list that stands alone gives one argument for each item, which is how a condition adds a flag or none.
    """

    def value_of(match: re.Match[str]) -> str:
        return match[1] or as_text(values.get(match[2], match[0]))

    arguments: list[str] = []
    for part in command:
        value = values.get(alone[2]) if (alone := _PLACEHOLDER.fullmatch(part)) else None
        arguments += map(as_text, value) if isinstance(value, list) else [_PLACEHOLDER.sub(value_of, part)]
    return arguments
