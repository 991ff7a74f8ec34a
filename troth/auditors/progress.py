"""Walk a plan against its ledger: which cells count, and what must happen next.

`try`, `run`, `status`, `approve` and `audit` all take their answer from here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

lazy import numpy as np

from troth.auditors.cache_key import planned_inputs
from troth.auditors.history import PlanVersion, StudyHistory
from troth.auditors.phase import auditor_of
from troth.auditors.tasks import Task, task_for
from troth.auditors.violations import final_violations, mendable_violations, probe_tests, refused_by, violations_in
from troth.errors import Finding, UnavailableError
from troth.records.cells import Cell
from troth.records.entries import CellDone, DependencyResult, FallingBack, Refusal, SignoffScope
from troth.records.evidence import CellEvidence
from troth.records.plan import PhasePlan, Plan
from troth.records.results import LookTaken, Observations, RuleResult, TableKey
from troth.records.verdict import VerdictRecord
from troth.registry import METHODS
lazy from troth.auditors.looks import take_looks, with_parts_joined

if TYPE_CHECKING:
    from troth.phases.imports.matching import ImportSummary

Labels = Mapping[str, Mapping[str, Sequence[str]]]
Stage = Literal["dependency", "open", "cells", "import", "signoff", "sealed", "blocked", "invalid", "done"]
"""At `sealed`, the next step depends on scores that cannot be read without a key."""


@dataclass
class StudyProgress:
    seeds: Sequence[int]
    code: str
    """The agent's snapshot."""
    stage: Stage = "done"
    phase: PhasePlan | None = None
    pending: list[Task] = field(default_factory=list)
    done: dict[Cell, tuple[Task, CellDone]] = field(default_factory=dict)
    imports: dict[str, ImportSummary] = field(default_factory=dict)
    """By phase, for those that have been reached."""
    calibrated: dict[str, float | str] = field(default_factory=dict)
    gates: dict[str, RuleResult] = field(default_factory=dict)
    look: LookTaken | None = None
    """The registered look at which the study ended."""
    terms: SignoffScope | None = None
    """What the sign-off in the way would cover."""
    blocked: dict[str, str] = field(default_factory=dict)
    """Hypotheses that can get no verdict, with the reason."""
    violations: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a rehearsal passed over."""

    @property
    def is_over(self) -> bool:
        return self.stage in ("blocked", "invalid", "done")


def compute_progress(history: StudyHistory, code: str, version: PlanVersion | None = None) -> StudyProgress:
    """Where the study stands for the snapshot `code`, under the latest plan or an earlier one."""
    return PlanWalker(history, version or history.version, code).walk()


def observations(
    history: StudyHistory,
    version: PlanVersion,
    progress: StudyProgress,
    replaced: Mapping[Cell, CellEvidence] | None = None,
) -> Observations:
    """Tables for the conditions of each phase that have a cell at every seed. What is left of one is no table."""
    plan, seeds = version.plan, progress.seeds
    cells = {cell: history.evidence(done) for cell, (_, done) in progress.done.items()} | dict(replaced or {})
    rows = {key: table for summary in progress.imports.values() for key, table in summary.tables()}
    for phase in (phase for phase in plan.phases.values() if phase.has_cells):
        for condition in phase.conditions:
            by_seed = [cells.get(plan.cell(phase, condition, seed)) for seed in seeds]
            for column in phase.columns:
                found = [cell.columns[column] for cell in by_seed if cell and column in cell.columns]
                rows |= {TableKey(phase.name, condition, column): found} if len(found) == len(seeds) else {}
    covered = {plan.phases[name].items for name in (*(cell.phase for cell in cells), *progress.imports)}
    labels = {name: history.labels(version, name) or {} for name in version.pins.data if name in covered}
    tables = {key: np.array(table, np.float64) for key, table in rows.items()}
    seen = Observations(seeds, tables, labels, progress.calibrated, progress.look)
    return with_parts_joined(plan, seen) if plan.looks and plan.looks.over == "items" else seen


class PlanWalker:
    def __init__(
        self, history: StudyHistory, version: PlanVersion, code: str, rehearsal_seeds: Sequence[int] | None = None
    ) -> None:
        """A rehearsal waits for no other study, sign-off or import."""
        self.history, self.version, self.plan, self.code = history, version, version.plan, code
        self.is_rehearsal = rehearsal_seeds is not None
        self.progress = StudyProgress(rehearsal_seeds or seeds_in_force(history, self.plan), code)
        self._learned: dict[Cell, CellEvidence] = {}
        # The runner chooses the key that it signs, so the key alone does not vouch for the cell or its code.
        recorded = (done for done in history.all(CellDone).values() if done.code == version.code_of(done.cell, code))
        self._recorded = {(done.cell, done.cache_key): done for done in recorded}
        self._program, start = history.program(code), history.start_for(code)
        self._packages = start.packages if start else None
        self._is_signed = self.is_rehearsal
        method = self.plan.methods.cache_key
        self._keyed_by = [v for v in history.versions if v is version or v.plan.methods.cache_key != method]

    def walk(self) -> StudyProgress:
        progress, stage = self.progress, None
        try:
            stage = self._phases()
        except UnavailableError:
            stage = "sealed"
        progress.violations[:0] = self._standing_violations()
        if not (stage or progress.violations) and progress.phase and self._awaits_pardon():
            stage = self._signoff(progress.phase)
        progress.stage = "invalid" if progress.violations else stage or "done"
        return progress

    def _standing_violations(self) -> list[Finding]:
        found = final_violations(self.history)
        broken = (done for _, done in self.progress.done.values() if done.violated)
        found += [finding for done in broken for finding in violations_in(self.history, done) if finding not in found]
        tests = probe_tests(self.history, self.code).values()
        return found + [finding for test in tests for finding in refused_by(self.plan, test)]

    def _phases(self) -> Stage | None:
        stage = None if self.is_rehearsal else self._dependencies()
        for phase in self.plan.phases.values():
            if stage:
                break
            self.progress.phase = phase
            if self.plan.looks and phase.name in self.plan.looks.phases:
                stage = take_looks(self) or "done"
            elif phase.has_cells:
                stage = self.cells(phase, self.progress.seeds)
            elif self.is_rehearsal:
                stage = auditor_of(self.plan, phase).rehearse(self)
            else:
                stage = (
                    self._signoff(phase) if phase.waits_for == "signoff" else auditor_of(self.plan, phase).advance(self)
                )
        return stage

    def observations(self) -> Observations:
        return observations(self.history, self.version, self.progress)

    def block(self, reason: str, hypotheses: Sequence[str] | None = None) -> Stage | None:
        everyone = self.plan.analysis.hypotheses
        self.progress.blocked = dict.fromkeys(hypotheses or everyone, reason) | self.progress.blocked
        return "blocked" if set(self.progress.blocked) >= set(everyone) else None

    def _dependencies(self) -> Stage | None:
        results = {(body.name, body.freeze): body for body in self.history.all(DependencyResult).values()}
        stage = None
        for name, dependency in self.plan.depends_on.items():
            if (result := results.get((name, self.version.pins.studies[name]))) is None:
                return "dependency"
            needs = f"It needs {dependency.hypothesis} of {name} ({dependency.study}) to be {dependency.verdict}"
            if result.record is None:
                stage = self.block(f"{needs}, and that study failed its audit.", dependency.blocks)
                continue
            verdict = self.history.load(VerdictRecord, result.record).verdicts.get(dependency.hypothesis, "absent")
            if verdict != dependency.verdict:
                stage = self.block(f"{needs}, and it is {verdict}.", dependency.blocks)
        return stage

    def _signoff(self, phase: PhasePlan) -> Stage | None:
        progress = self.progress
        sealed = {name: pin.digest for name, pin in self.version.pins.data.items() if pin.sealed}
        used = {later.data for later in self.plan.phases.values()}
        imported = (file for summary in progress.imports.values() for file in summary.evidence)
        progress.terms = terms = SignoffScope(
            phase=phase.name,
            code=self.code,
            cells=(*(done.evidence for _, done in progress.done.values()), *imported),
            calibrated=progress.calibrated,
            data={name: pin for name, pin in sealed.items() if name in used and self.plan.opener(name) == phase.name},
            packages=self._program.packages,
        )
        latest = self.history.decision(phase.name)
        if latest is None or not latest.terms.covers(terms):
            return "signoff"
        if isinstance(latest, Refusal):
            return self.block(f"The PI refused the sign-off {phase.name}: {latest.reason}")
        progress.terms, self._is_signed = None, True
        return None

    def cells(self, phase: PhasePlan, seeds: Sequence[int]) -> Stage | None:
        progress = self.progress
        if self._needs_unplanned_signoff(phase) and (stage := self._signoff(phase)):
            return stage
        for cell in self.plan.cells(phase, seeds):
            task = task_for(self.plan, cell, progress.seeds, self._learned, progress.calibrated)
            code = self.version.code_of(cell, self.code)
            task = self._keyed(replace(task, code=code, packages=self._packages_of(phase, cell)))
            if done := self._recorded.get((cell, task.cache_key)):
                progress.done[cell] = (task, done)
                self._learned |= {cell: self.history.evidence(done)} if phase.makes_state else {}
            else:
                progress.pending.append(task)
        if progress.pending:
            return "cells"
        if any(done.violated for _, done in progress.done.values()):
            return "invalid"
        return "open" if phase.scored_data and self.history.lacks_labels(self.version, phase.scored_data) else None

    def _packages_of(self, phase: PhasePlan, cell: Cell) -> str | None:
        importer = "frozen" if self.plan.has_frozen_code(cell.condition) else "subject"
        return self._packages.digest(importer, *["scorers"] * phase.scores_answers) if self._packages else None

    def _keyed(self, task: Task) -> Task:
        """A cell that was keyed by another method, before or after an amendment, counts if its inputs are the same."""
        cell = task.cell
        for other in self._keyed_by if len(self._keyed_by) > 1 else ():
            if cell.phase not in other.plan.phases or planned_inputs(other, cell) != planned_inputs(self.version, cell):
                continue
            if (cell, key := self._key(other, task)) in self._recorded:
                return replace(task, cache_key=key)
        return replace(task, cache_key=self._key(self.version, task))

    def _key(self, version: PlanVersion, task: Task) -> str:
        return str(METHODS.load(version.plan.methods.cache_key)(version, task.code, task))

    def _needs_unplanned_signoff(self, phase: PhasePlan) -> bool:
        """If the plan has none before its sealed data, a second try or a mended violation calls for one."""
        earlier = self.plan.before(phase.name)
        if not self.plan.is_sealed(phase) or any(p.waits_for == "signoff" or self.plan.is_sealed(p) for p in earlier):
            return False
        starts = map(self.history.start_before, sealed_results(self.history))
        return any(start and start.program != self._program for start in starts) or self._awaits_pardon()

    def _awaits_pardon(self) -> bool:
        """After a violation, only the PI lets a study go on."""
        return not self._is_signed and bool(mendable_violations(self.history))


def seeds_in_force(history: StudyHistory, plan: Plan) -> Sequence[int]:
    return plan.fallback.seeds if plan.fallback and history.last(FallingBack) else plan.seeds


def sealed_results(history: StudyHistory) -> dict[int, CellDone]:
    """The cells that were scored on data which the plan still holds sealed, by entry number."""
    current = {pin.digest for pin in history.version.pins.data.values() if pin.sealed}
    return {
        number: done
        for number, version, done in history.cells_with_plans()
        if (phase := version.plan.phases.get(done.cell.phase)) and phase.scored_data
        if version.pins.data[phase.scored_data].digest in current
    }
