"""Read tables and calibrated values out of the observations, and refuse those that cannot support a figure."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from troth.auditors.statistics.sampling import Array, Items
from troth.errors import Exit, Finding, TrothError, counted
from troth.records.analysis import Filters
from troth.records.expressions import Calibrated, ScoreTable
from troth.records.plan import Plan
from troth.records.results import Observations, TableKey
lazy from troth.records.slices import shown

LARGEST = 1e100  # so that no sum of squares overflows


class EvidenceError(TrothError):
    """A number that is needed is missing, empty, not finite or divided by zero. It accuses nobody."""

    exit_code = Exit.VIOLATED


class EmptySliceError(EvidenceError):
    pass


class UndefinedError(EvidenceError):
    """The numbers are sound, and some arithmetic on them has no value."""

    def __init__(self, message: str, where: str) -> None:
        super().__init__(Finding("evidence", message, where))


def failure(message: str, where: str = "") -> EvidenceError:
    return EvidenceError(Finding("evidence", message, where))


def numbered[Label: Hashable](labels: Iterable[Label]) -> tuple[dict[Label, int], NDArray[np.intp]]:
    """A number for each distinct label, in order of appearance, and each item's number."""
    numbers: dict[Label, int] = {}
    return numbers, np.fromiter((numbers.setdefault(label, len(numbers)) for label in labels), np.intp)


class Rows:
    """Which rows of each data set a slice selects, and how they cluster."""

    def __init__(
        self,
        plan: Plan,
        labels: Mapping[str, Mapping[str, Sequence[str]]],
        scored: Mapping[str, NDArray[np.bool_]] | None = None,
    ) -> None:
        self._plan, self._labels, self._scored = plan, labels, scored or {}
        self._fields: dict[tuple[str, str], tuple[dict[str, int], NDArray[np.intp]]] = {}
        self._slices: dict[tuple[str, Filters, int], tuple[NDArray[np.intp], Items]] = {}
        self._items: dict[tuple[str, bytes], Items] = {}

    def field(self, data: str, name: str, count: int) -> tuple[dict[str, int], NDArray[np.intp]]:
        labels = self._labels.get(data, {}).get(name)
        if labels is None or len(labels) != count:
            raise failure(f'the field "{name}" is not recorded for each of the {counted(count, "item")}.', data)
        if (data, name) not in self._fields:
            self._fields[data, name] = numbered(labels)
        return self._fields[data, name]

    def select(self, data: str, filters: Filters, count: int) -> tuple[NDArray[np.intp], Items]:
        """The rows that pass the filters. Two slices with the same rows get the same `Items`, and so pair up."""
        if (data, filters, count) not in self._slices:
            if not len(rows := np.flatnonzero(self._passing(data, filters, count) & self._scored.get(data, True))):
                message = f"no item has {shown(filters)}, so the slice is empty." if count else "no items."
                raise EmptySliceError(Finding("evidence", message, data))
            cluster = spec.cluster if (spec := self._plan.data.get(data)) else None
            items = Items(data, self.field(data, cluster, count)[1][rows] if cluster else rows, bool(cluster))
            self._slices[data, filters, count] = rows, self._items.setdefault((data, rows.tobytes()), items)
        return self._slices[data, filters, count]

    def _passing(self, data: str, filters: Filters, count: int) -> NDArray[np.bool_]:
        kept = np.ones(count, dtype=bool)
        for name, values, excludes in filters:
            numbers, of_item = self.field(data, name, count)
            kept &= np.isin(of_item, [numbers[value] for value in values if value in numbers], invert=excludes)
        return kept

    def values_of(self, table: ScoreTable, name: str) -> list[str]:
        """The values of a field among a table's items. Where that fails, so will reading the table."""
        labels = self._labels.get(str(table.data), {}).get(name, ())
        try:
            rows = np.flatnonzero(self._passing(str(table.data), table.filters, len(labels)))
        except EvidenceError:
            return []
        return list(dict.fromkeys(labels[row] for row in rows.tolist()))


class Evidence:
    def __init__(self, plan: Plan, observations: Observations) -> None:
        self.seeds = list(observations.seeds)
        self.rows, self.look = Rows(plan, observations.labels, observations.scored), observations.look
        self._class_fields = plan.analysis.class_fields
        self.calibrated = dict(observations.calibrated)
        self._tables = observations.tables
        self._read: dict[ScoreTable, tuple[Array, Items | None]] = {}
        self._counts: dict[str, int] = {}

    def number(self, node: Calibrated) -> float:
        value = self.calibrated.get(node.name)
        if value is None or isinstance(value, str) or not math.isfinite(value):
            raise failure(f'no number is recorded for the calibrated value "{node.name}".', node.phase)
        return float(value)

    def choice(self, node: Calibrated) -> str:
        value = self.calibrated.get(node.name)
        if not isinstance(value, str) or value not in node.choices:
            raise failure(f'no condition is recorded for the calibrated value "{node.name}".', node.phase)
        return value

    def table(self, node: ScoreTable) -> tuple[Array, Items | None]:
        if node not in self._read:
            self._read[node] = self._checked(node)
        return self._read[node]

    def clusters_in(self, node: ScoreTable) -> int | None:
        with suppress(EvidenceError):  # as in another test of a family
            items = self.table(node)[1]
            return len(items.groups[0]) if items and items.clustered else None
        return None

    def classes(self, node: ScoreTable) -> NDArray[np.intp]:
        """The class that each of a table's items expects, numbered as they first appear in the data."""
        self.table(node)
        data, count = str(node.data), self._counts[str(node.data)]
        return self.rows.field(data, self._class_fields[data], count)[1][self.rows.select(data, node.filters, count)[0]]

    def class_count(self, node: ScoreTable) -> int:
        """Among all of a table's items, those that a later look would score included."""
        return len(self.rows.values_of(node, self._class_fields[str(node.data)]))

    def by_item(self, node: ScoreTable, column: str) -> tuple[str, dict[int, int]] | None:
        """A table's condition, and another column's total over seeds at each of its rows. None if unrecorded."""
        with suppress(EvidenceError, KeyError):
            condition = node.condition if isinstance(node.condition, str) else self.choice(node.condition)
            totals = np.nansum(self._tables[TableKey(node.phase, condition, column)], axis=0)
            rows, _ = self.rows.select(str(node.data), node.filters, len(totals))
            return condition, dict(zip(rows.tolist(), totals[rows].astype(int).tolist(), strict=True))
        return None

    def _checked(self, node: ScoreTable) -> tuple[Array, Items | None]:
        condition = node.condition if isinstance(node.condition, str) else self.choice(node.condition)
        where, what = f"{node.phase}/{condition}", f'the table "{node.column}"'
        recorded = self._tables.get(TableKey(node.phase, condition, node.column))
        if recorded is None:
            raise failure(f"{what} was not recorded.", where)
        values = np.asarray(recorded, dtype=np.float64)
        if not values.size:
            raise failure(f"{what} is empty, so there is nothing to judge.", where)
        shape = len(self.seeds), self._counts.setdefault(node.data, values.shape[-1]) if node.data else 1
        if values.shape != shape:
            raise failure(f"{what} has the shape {values.shape}, where {shape} is needed.", where)
        rows, items = self.rows.select(node.data, node.filters, shape[1]) if node.data else (np.arange(1), None)
        values = np.ascontiguousarray(values[:, rows] if len(rows) < shape[1] else values)
        usable = (values >= max(node.spec.low, -LARGEST)) & (values <= min(node.spec.high, LARGEST))
        if len(bad := np.argwhere(~usable)):
            seed, item = bad[0]
            fault = "outside its range" if math.isfinite(values[seed, item]) else "NaN or infinite"
            first = f"seed {self.seeds[seed]}" + (f", row {rows[item] + 1}" if node.data else "")
            raise failure(
                f"{what} has {counted(len(bad), 'unusable number')}. The first, at {first}, is {fault}.", where
            )
        return values, items
