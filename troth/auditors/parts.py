"""Divide a data set at random, for a phase that is scored part by part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from troth.records.canonical import as_text, sha256
from troth.records.plan import PartPlan
from troth.tables.dataset import DataSet


@lru_cache(maxsize=2)
def places(data: DataSet, cluster: str | None) -> list[int]:
    """Each item's place in an order that nobody can tell without the data. A cluster has one place."""
    units = [as_text(row.get(cluster)) for row in data.rows] if cluster else data.ids
    order = sorted(set(units), key=lambda unit: sha256(f"{data.secret} looks {unit}".encode()))
    place = {unit: number for number, unit in enumerate(order)}
    return [place[unit] for unit in units]


def rows_in(part: PartPlan, places: Sequence[int]) -> list[int]:
    count = max(places) + 1
    wanted = range(round(part.start * count), round(part.end * count))
    return [row for row, place in enumerate(places) if place in wanted]


@lru_cache(maxsize=2)
def part_of(data: DataSet, cluster: str | None, part: PartPlan) -> DataSet:
    kept = rows_in(part, places(data, cluster))
    return replace(data, rows=[data.rows[row] for row in kept], lines=[data.lines[row] for row in kept])
