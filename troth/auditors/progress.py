"""Walk a plan against its ledger: which cells count, and what must happen next.

`run`, `status`, `approve` and `audit` all take their answer from here.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from troth.auditors.history import PlanVersion, StudyHistory
from troth.auditors.tasks import Task, basis_of, task_for
from troth.contracts.lint.analysis import hypothesis_names
from troth.contracts.schema import Phase
from troth.errors import Finding
from troth.phases.imports.audit import account_of, imported_rows, imports_of
from troth.phases.imports.matching import ImportSummary
from troth.records.entries import CellDone, DependencyResult, FallingBack, Opening, Refusal, SignoffScope
from troth.records.evidence import CellEvidence
from troth.records.plan import Cell, Plan, TableKey
from troth.records.results import Calibrated, Observations, RuleResult
from troth.records.verdict import VerdictRecord

Labels = Mapping[str, Mapping[str, Sequence[str]]]
Stage = Literal["rely", "open", "cells", "import", "signoff", "blocked", "invalid", "done"]


@dataclass
class StudyProgress:
    seeds: Sequence[int]
    stage: Stage = "done"
    phase: Phase | None = None
    pending: list[Task] = field(default_factory=list)
    done: dict[Cell, tuple[Task, CellDone]] = field(default_factory=dict)
    imports: dict[str, ImportSummary] = field(default_factory=dict)
    """By phase, for those that have been reached."""
    calibrated: dict[str, float | str] = field(default_factory=dict)
    gates: dict[str, RuleResult] = field(default_factory=dict)
    terms: SignoffScope | None = None
    """What the sign-off in the way would bind."""
    blocked: dict[str, str] = field(default_factory=dict)
    """Hypotheses that can get no verdict, with the reason."""
    violations: list[Finding] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return self.stage in ("blocked", "invalid", "done")


def compute_progress(history: StudyHistory, code: str, version: PlanVersion | None = None) -> StudyProgress:
    """Where the study stands for the snapshot `code`, under the latest plan or an earlier one."""
    return _Walk(history, version or history.version, code).walk()


def recorded_violations(history: StudyHistory) -> list[Finding]:
    """Violations are for good: no later code or amendment takes one back."""
    checks = [opening.check for opening in history.all(Opening).values()]
    for done in history.all(CellDone).values():
        checks += history.evidence(done).checks.values() if done.violated else ()
    return [finding for check in checks for finding in check.findings]


def observe(
    plan: Plan,
    seeds: Sequence[int],
    cells: Mapping[Cell, CellEvidence],
    labels: Labels,
    calibrated: Calibrated,
    imports: Iterable[ImportSummary] = (),
) -> Observations:
    """Tables for the conditions of each phase that have a cell at every seed. What is left of one is no table."""
    import numpy as np  # `status` rarely needs it

    tables = {key: np.array(rows, np.float64) for account in imports for key, rows in imported_rows(plan, account)}
    for phase in plan.contract.phases:
        for condition in plan.conditions(phase.conditions) if phase.runs_subject else ():
            own = [plan.cell(phase, condition, seed) for seed in seeds]
            for column in plan.columns(phase):
                if all(cell in cells and column in cells[cell].columns for cell in own):
                    rows = [cells[cell].columns[column] for cell in own]
                    tables[TableKey(phase.name, condition, column)] = np.array(rows, dtype=np.float64)
    return Observations(seeds, tables, labels, calibrated)


def observations(history: StudyHistory, version: PlanVersion, progress: StudyProgress) -> Observations:
    cells = {cell: history.evidence(done) for cell, (_, done) in progress.done.items()}
    probed = {version.plan.phases[cell.phase].probe for cell in cells}
    probed |= {version.plan.phases[name].items for name in progress.imports}
    labels = {name: history.labels(version, name) or {} for name in version.pins.data if name in probed}
    return observe(version.plan, progress.seeds, cells, labels, progress.calibrated, progress.imports.values())


class _Walk:
    def __init__(self, history: StudyHistory, version: PlanVersion, code: str) -> None:
        self.history, self.version, self.plan, self.code = history, version, version.plan, code
        fallback = self.plan.contract.fallback
        self.at = StudyProgress(fallback.seeds if fallback and history.last(FallingBack) else self.plan.contract.seeds)
        self.learned: dict[Cell, CellEvidence] = {}
        # The runner chooses the basis that it signs, so the basis alone does not vouch for the cell or its code.
        self.recorded = {(done.cell, done.basis): done for done in history.all(CellDone).values() if done.code == code}

    def walk(self) -> StudyProgress:
        stage = self.dependencies()
        for phase in self.plan.contract.phases:
            if stage:
                break
            self.at.phase = phase
            stage = self.cells(phase) if phase.runs_subject else self.step(phase)
        self.at.violations[:0] = recorded_violations(self.history)
        self.at.stage = "invalid" if self.at.violations else stage or "done"
        return self.at

    def block(self, reason: str, hypotheses: Sequence[str] | None = None) -> Stage | None:
        everyone = hypothesis_names(self.plan)
        self.at.blocked = dict.fromkeys(hypotheses or everyone, reason) | self.at.blocked
        return "blocked" if set(self.at.blocked) >= set(everyone) else None

    def dependencies(self) -> Stage | None:
        relied = {(body.name, body.freeze): body for body in self.history.all(DependencyResult).values()}
        stage = None
        for name, dependency in self.plan.contract.depends_on.items():
            if (reliance := relied.get((name, self.version.pins.studies[name]))) is None:
                return "rely"
            needs = f"It needs {dependency.hypothesis} of {name} ({dependency.study}) to be {dependency.verdict}"
            if reliance.record is None:
                stage = self.block(f"{needs}, and that study failed its audit.", dependency.blocks)
                continue
            verdict = self.history.load(VerdictRecord, reliance.record).verdicts.get(dependency.hypothesis, "absent")
            if verdict != dependency.verdict:
                stage = self.block(f"{needs}, and it is {verdict}.", dependency.blocks)
        return stage

    def step(self, phase: Phase) -> Stage | None:
        if phase.signoff:
            return self.signoff(phase)
        if phase.imports:
            account = self.at.imports[phase.name] = account_of(self.history, self.version, phase)
            return "import" if account.waits else None
        from troth.auditors.statistics import EvidenceError, calibrate, check_gate  # scipy is slow to import

        seen = observations(self.history, self.version, self.at)
        try:
            if phase.calibrate:
                self.at.calibrated = self.at.calibrated | calibrate(self.plan, phase, seen)
                return None
            gate = self.at.gates[phase.name] = check_gate(self.plan, phase, seen)
        except EvidenceError as error:
            self.at.violations += error.findings
            return "invalid"
        return None if gate.holds else self.block(f"The gate {phase.name} did not hold: {gate.expression}.")

    def signoff(self, phase: Phase) -> Stage | None:
        sealed = {name: pin.digest for name, pin in self.version.pins.data.items() if pin.sealed}
        used = {later.data for later in self.plan.contract.phases}
        read = (imports_of(self.history, self.plan, self.plan.phases[name]).values() for name in self.at.imports)
        self.at.terms = terms = SignoffScope(
            phase=phase.name,
            code=self.code,
            cells=(*(done.evidence for _, done in self.at.done.values()), *(own.runs for each in read for own in each)),
            calibrated=self.at.calibrated,
            data={name: pin for name, pin in sealed.items() if name in used and self.plan.opener(name) == phase.name},
        )
        latest = self.history.decision(phase.name)
        if latest is None or not latest.terms.covers(terms):
            return "signoff"
        if isinstance(latest, Refusal):
            return self.block(f"The PI refused the sign-off {phase.name}: {latest.reason}")
        self.at.terms = None
        return None

    def cells(self, phase: Phase) -> Stage | None:
        if self.is_second_try(phase) and (stage := self.signoff(phase)):
            return stage
        for cell in self.plan.cells(phase, self.at.seeds):
            task = task_for(self.plan, cell, self.at.seeds, self.learned, self.at.calibrated)
            task = replace(task, basis=basis_of(self.plan, self.version.pins, self.code, task))
            if done := self.recorded.get((cell, task.basis)):
                self.at.done[cell] = (task, done)
                self.learned |= {cell: self.history.evidence(done)} if phase.learn else {}
            else:
                self.at.pending.append(task)
        if self.at.pending:
            return "cells"
        if any(done.violated for _, done in self.at.done.values()):
            return "invalid"
        return "open" if phase.probe and self.history.labels(self.version, phase.probe) is None else None

    def is_second_try(self, phase: Phase) -> bool:
        """Whether other code was scored on this sealed data. With no sign-off in the plan, that calls for one."""
        if not self.plan.is_sealed(phase) or any(earlier.signoff for earlier in self.plan.before(phase.name)):
            return False
        first = next(sealed for sealed in self.plan.contract.phases if self.plan.is_sealed(sealed))
        return phase is first and any(done.code != self.code for done in sealed_results(self.history).values())


def sealed_results(history: StudyHistory) -> dict[int, CellDone]:
    """The cells that were scored on data which the plan still holds sealed, by entry number."""
    current = {pin.digest for pin in history.version.pins.data.values() if pin.sealed}
    return {
        number: done
        for number, version, done in cells_with_plans(history)
        if (phase := version.plan.phases.get(done.cell.phase)) and phase.probe
        if version.pins.data[phase.probe].digest in current
    }


def cells_with_plans(history: StudyHistory) -> list[tuple[int, PlanVersion, CellDone]]:
    """Each recorded cell, with the plan that was in force when it ran."""
    versions = history.versions[::-1]
    return [
        (number, next(version for version in versions if version.number < number), done)
        for number, done in history.all(CellDone).items()
    ]
