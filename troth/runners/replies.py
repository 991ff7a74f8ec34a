"""Check what a worker returned, none of which is trusted."""

import json
from collections.abc import Sequence
from typing import Any

from troth.records import limits
from troth.records.cells import Cell
from troth.records.evidence import NOT_FINITE
from troth.runners.workers.pool import CellError
from troth.tables.jsonl import depth


def in_file_order[T](cell: Cell, items: list[T], order: Sequence[int]) -> list[T]:
    if len(items) != len(order):
        raise CellError(cell, f"it was given {len(order):,} inputs, and did not return one result for each.")
    return [items[place] for place in sorted(range(len(order)), key=order.__getitem__)]


def declared_columns(
    cell: Cell, names: Sequence[str], numbers: list[dict[str, float | None]], count: int
) -> dict[str, list[float | None]]:
    if (names and len(numbers) != count) or any(set(row) != set(names) for row in numbers):
        given = next((sorted(row) for row in numbers if set(row) != set(names)), [])
        raise CellError(cell, f"the phase declares the numbers {list(names)}, and the subject gave others.", f"{given}")
    return {name: [row[name] for row in numbers] for name in names}


def recordable_answer(cell: Cell, answer: Any) -> Any:
    if isinstance(answer, str | int):
        return answer
    if depth(answer) > limits.ROW_DEPTH:
        raise CellError(cell, f"an answer is nested past the limit of {limits.ROW_DEPTH} levels.")
    try:
        json.dumps(answer, allow_nan=False)
    except ValueError:
        return NOT_FINITE
    return answer
