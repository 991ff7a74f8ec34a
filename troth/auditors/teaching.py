"""What a condition is taught: the lessons as they are, or with their labels permuted."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from troth.records.canonical import as_text, digest
from troth.records.cells import Cell
from troth.records.plan import Plan
from troth.tables.dataset import DataSet, texts_in
from troth.tables.source import Row


def lessons_of(plan: Plan, cell: Cell, data: Mapping[str, DataSet]) -> list[Row]:
    """The rows of a learn cell, in the file's order. Under `permute`, no row keeps its label."""
    rows = data[str(plan.phases[cell.phase].data)].rows
    if not (fields := plan.condition(cell.condition).permute):
        return rows
    by_label: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_label[as_text(row[fields[0]])].append(row)
    # One cycle through all the labels, in an order that the seed and the condition fix.
    cycle = sorted(by_label, key=lambda label: digest([cell.seed, cell.condition, label]))
    following = dict(zip(cycle, [*cycle[1:], cycle[0]], strict=True))
    donors = (by_label[following[as_text(row[fields[0]])]] for row in rows)
    return [
        row | {field: donor_rows[index % len(donor_rows)][field] for field in fields}
        for index, (row, donor_rows) in enumerate(zip(rows, donors, strict=True))
    ]


def as_taught(plan: Plan, teacher: Cell | None, rows: list[Row], data: Mapping[str, DataSet]) -> list[Row]:
    """Probed rows, each expecting what the learn cell `teacher` was taught in place of its answer."""
    if teacher is None or not (fields := plan.condition(teacher.condition).permute):
        return rows
    pairs = zip(data[str(plan.phases[teacher.phase].data)].rows, lessons_of(plan, teacher, data), strict=True)
    taught: dict[str, Any] = {as_text(true[fields[0]]): given[fields[0]] for true, given in pairs}
    return [row | {"expected": taught.get(as_text(row.get("expected")), row.get("expected"))} for row in rows]


def vocabulary(plan: Plan, phase: str, data: Mapping[str, DataSet]) -> tuple[str, ...]:
    """The public text during a phase. A field's values are sorted, so that their order tells nothing of its rows."""
    texts: list[str] = []
    for word in plan.vocabulary:
        name, _, field = (word.source or "").partition(".")
        if word.text:
            texts.append(word.text)
        elif name in data and name in plan.open_data(phase):
            texts += sorted({text for row in data[name].rows for text in texts_in(row.get(field))})
    return tuple(dict.fromkeys(texts))
