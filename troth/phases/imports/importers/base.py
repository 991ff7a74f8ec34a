"""A run as its source has it, and the part of it that goes on record."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from troth.errors import no_such
from troth.phases.imports.runs import ImportedRun, RunStatus
from troth.phases.imports.spec import Import
from troth.records.canonical import as_text, sha256

Fields = dict[str, Any]
"""By folded name. A nested field's name has dots."""

_LONGEST_FIELD = 300
_GROUPS = ("params", "metrics", "tags", "config", "model_args", "model_generate_config", "task_args", "metadata")


@dataclass
class LoggedRun:
    name: str
    status: RunStatus = "finished"
    started: float | None = None
    deleted: bool = False
    fields: Fields = field(default_factory=dict)
    rows: list[Fields] = field(default_factory=list)
    """One that holds its numbers, or one for each item."""
    item: str = "item"
    """The field of a row that holds its id, unless the contract names another."""
    content: list[object] | None = None
    """For each row, what shows whether two runs mean the same item by its id."""
    fault: str | None = None


def folded(name: str) -> str:
    return "_".join(name.casefold().split())


def flattened(tree: Mapping[str, Any], prefix: str = "") -> Fields:
    fields: Fields = {}
    for key, value in tree.items():
        name = prefix + folded(key)
        fields[name] = value
        if isinstance(value, dict):
            fields |= flattened(value, f"{name}.")
    return fields


def spellings(name: str) -> Iterator[str]:
    """`lr` is also found as params.lr, config.lr and so on."""
    yield (name := folded(name))
    yield from (f"{group}.{name}" for group in _GROUPS)


def lookup(fields: Fields, name: str) -> Any:
    """None where the field is absent or blank."""
    values = (fields.get(key) for key in spellings(name))
    return next((value for value in values if value is not None and (value != "" and not str(value).isspace())), None)


def text_of(value: Any) -> str:
    return as_text(value).strip().encode(errors="replace").decode()[:_LONGEST_FIELD]


def recorded(logged: LoggedRun, spec: Import, wanted: Sequence[str]) -> ImportedRun:
    faults = [logged.fault] if logged.fault else []
    items = content = None
    if spec.items:
        key = spec.item or logged.item
        ids = [lookup(row, key) for row in logged.rows]
        items = ["" if value is None else text_of(value) for value in ids]
        faults += [f'an item has no "{key}". Name the field of its id with `item`'] * (None in ids)
        if logged.content and not spec.item:
            content = sha256(json.dumps(dict(zip(items, logged.content, strict=True)), sort_keys=True).encode())
    numbers = {}
    for name, key in spec.numbers.items():
        try:
            numbers[name] = list(_numbers(logged.rows or [{}], key, items))
        except ValueError as error:
            faults.append(str(error))
    return ImportedRun(
        name=text_of(logged.name),
        status=logged.status,
        deleted=logged.deleted,
        started=logged.started,
        fields={name: text_of(value) for name in wanted if (value := lookup(logged.fields, name)) is not None},
        items=items,
        content=content,
        numbers=numbers,
        fault=text_of(faults[0]) if faults else None,
    )


def _numbers(rows: Iterable[Fields], key: str, items: list[str] | None) -> Iterator[float | None]:
    for index, row in enumerate(rows):
        whose = f'its item "{items[index]}"' if items else "it"
        if (value := lookup(row, key)) is None:
            numeric = [name for name, cell in row.items() if isinstance(cell, int | float)]
            is_blank = any(name in row for name in spellings(key)) or not numeric
            raise ValueError(
                f"{whose} has " + (f'no value for "{key}"' if is_blank else no_such("number", key, numeric))
            )
        if not isinstance(value, int | float) or 10**308 < abs(value) < math.inf:
            raise ValueError(f'{whose} has "{text_of(value):.40}" for "{key}", which is no number')
        yield float(value) if math.isfinite(value) else None
