"""Work out a study's figures from a replay's own outputs, and hold the record's to them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from troth.auditors.comparison import mismatches
from troth.auditors.progress import observations
from troth.auditors.verdicts import analyse_study, seed_means
from troth.errors import Finding
from troth.records.cells import Cell
from troth.records.evidence import CellEvidence
from troth.records.fields import dotted
from troth.records.plan import PREDICTED, Plan
from troth.records.results import Analysis, Estimate
from troth.study._shared.replay_cells import ROUNDING, CellReplay, ColumnKey
lazy from troth.auditors.statistics.checkpoints import check_gate
lazy from troth.auditors.statistics.evidence import EvidenceError

_SUMMATION_ERROR = 1e-12
_ESTIMATES = {"__all__": {"mean", "low", "high", "per_seed"}}
_FIGURES: dict[str, Any] = {
    "metrics": _ESTIMATES,
    "exploratory": _ESTIMATES,
    "hypotheses": {"__all__": {"rules": {"__all__": {"numbers"}}}},
    "surfaces": {"__all__": {"panels"}},
    "obligations": True,
}

Cells = Mapping[Cell, CellEvidence]


class ReplayedFigures:
    def __init__(self, replay: CellReplay, unrepeatable: Collection[ColumnKey]) -> None:
        self.replay, self.unrepeatable = replay, unrepeatable
        self.history, self.progress, self.plan = replay.history, replay.progress, replay.plan
        self.recorded, self.own = {}, {}
        for cell, result in replay.results.items():
            runner, recorded = replay.runners[cell.phase], replay.recorded[cell]
            self.recorded[cell] = runner.confirmed(recorded, recorded)
            self.own[cell] = runner.confirmed(recorded, result.evidence)

    @property
    def are_as_recorded(self) -> bool:
        return all(own.columns == self.recorded[cell].columns for cell, own in self.own.items())

    def analysis(self, cells: Cells) -> Analysis:
        return analyse_study(self.history, self.history.version, self.progress, cells)

    def changed_gates(self) -> Iterator[Finding]:
        seen = observations(self.history, self.history.version, self.progress, self.own)
        for name, gate in self.progress.gates.items():
            try:
                holds = check_gate(self.plan, self.plan.phases[name], seen).holds
            except EvidenceError:
                holds = None
            if holds != gate.holds:
                yield Finding("replay", f"here the gate {'holds' if holds else 'does not hold'}.", name)

    def moved(self) -> list[Finding]:
        """The figures that differ by more than rounding and unrepeatable numbers explain."""
        if self.are_as_recorded:
            return []
        recorded, tolerance = self._figures(self.recorded), max(ROUNDING, self.plan.replay.tolerance)
        # Rounding is excused in each output, and never in a mean, where it would hide a few corrected answers.
        found = [*mismatches(recorded, self._figures(self._excused(rounding=True)), _SUMMATION_ERROR)]
        if not found:  # a difference of two large numbers can be all rounding
            unrounded = self._figures(self._excused(rounding=False)) | {"seeds": recorded["seeds"]}
            found = [*mismatches(recorded, unrounded, tolerance)]
        return [
            Finding("replay", f"this figure is {new!r:.40} here, and {old!r:.40} on record.", dotted(at))
            for at, old, new in found
        ]

    def _figures(self, cells: Cells) -> dict[str, Any]:
        figures = self.analysis(cells).model_dump(mode="json", include=_FIGURES) if self.progress.is_over else {}
        tables = seed_means(self.plan, observations(self.history, self.history.version, self.progress, cells))
        seeds = {
            f"{table.phase}.{condition}.{table.column}": list(means)
            for table in tables
            if table.column != PREDICTED
            for condition, means in table.rows.items()
        }
        return figures | {"seeds": seeds}

    def _excused(self, rounding: bool) -> Cells:
        """The replay's evidence, with the recorded value wherever a difference is excused."""
        sizes: dict[ColumnKey, float] = defaultdict(float)
        for cell, evidence in self.own.items():
            for name, values in evidence.columns.items():
                sizes[cell.phase, name] = max([sizes[cell.phase, name], *(abs(value or 0) for value in values)])

        def column(cell: Cell, name: str, own: list[float | None]) -> list[float | None]:
            recorded, size = self.recorded[cell].columns.get(name, []), sizes[cell.phase, name]
            if (cell.phase, name) in self.unrepeatable:
                return recorded
            if not rounding or len(recorded) != len(own):
                return own
            slack = max(self.replay.rounding(cell.phase, name) * size, self.plan.replay.tolerance * max(1, size))
            pairs = zip(recorded, own, strict=True)
            return [
                old if old is not None and new is not None and abs(old - new) <= slack else new for old, new in pairs
            ]

        return {
            cell: evidence.adding(columns={name: column(cell, name, own) for name, own in evidence.columns.items()})
            for cell, evidence in self.own.items()
        }


def resting_on(plan: Plan, phases: Collection[str]) -> tuple[list[str], list[str]]:
    """The metrics, and the hypotheses, that read a result of one of these phases."""
    reads: list[bool] = []
    for node in plan.analysis.nodes:  # a node's arguments stand before it
        reads.append(node.phase in phases or any(reads[argument] for argument in node.args))
    metrics = [name for name, metric in plan.analysis.metrics.items() if reads[metric.node]]
    decisions = plan.analysis.hypotheses.items()
    return metrics, [name for name, each in decisions if any(reads[r.node] for r in (each.gate, *each.rules) if r)]


def as_json(metrics: Mapping[str, Estimate]) -> dict[str, dict[str, float | None]]:
    return {name: {"mean": each.mean, "low": each.low, "high": each.high} for name, each in metrics.items()}
