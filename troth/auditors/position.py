"""Walk a plan against its ledger: which cells count, and what must happen next.

`run`, `status`, `approve` and `audit` all take their answer from here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from troth.auditors.case import Case, Version
from troth.contracts.analysis_lint import hypothesis_names
from troth.contracts.canonical import digest
from troth.contracts.entries import CellDone, FallingBack, Opening, Pins, Refusal, Reliance, Terms
from troth.contracts.evidence import CellEvidence, StateObservation
from troth.contracts.plan import Cell, Plan, TableKey
from troth.contracts.results import Calibrated, Observations, RuleResult
from troth.contracts.schema import Phase
from troth.contracts.verdict import VerdictRecord
from troth.errors import Finding

Labels = Mapping[str, Mapping[str, Sequence[str]]]
Stage = Literal["rely", "open", "cells", "signoff", "blocked", "invalid", "done"]


@dataclass(frozen=True)
class Task:
    """A cell with all that it depends on."""

    cell: Cell
    basis: str
    state: StateObservation | None
    calibrated: Mapping[str, float | str]


@dataclass
class Position:
    seeds: Sequence[int]
    stage: Stage = "done"
    phase: Phase | None = None
    pending: list[Task] = field(default_factory=list)
    done: dict[Cell, tuple[Task, CellDone]] = field(default_factory=dict)
    calibrated: dict[str, float | str] = field(default_factory=dict)
    gates: dict[str, RuleResult] = field(default_factory=dict)
    terms: Terms | None = None
    """What the sign-off in the way would bind."""
    blocked: dict[str, str] = field(default_factory=dict)
    """Hypotheses that can get no verdict, with the reason."""
    violations: list[Finding] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return self.stage in ("blocked", "invalid", "done")


def locate(case: Case, code: str, version: Version | None = None) -> Position:
    """Where the study stands for the snapshot `code`, under the latest plan or an earlier one."""
    return _Walk(case, version or case.version, code).walk()


def recorded_violations(case: Case) -> list[Finding]:
    """Violations are for good: no later code or amendment takes one back."""
    checks = [opening.check for opening in case.all(Opening).values()]
    for done in case.all(CellDone).values():
        checks += case.evidence(done).checks.values() if done.violated else ()
    return [finding for check in checks for finding in check.findings]


def observe(
    plan: Plan, seeds: Sequence[int], cells: Mapping[Cell, CellEvidence], labels: Labels, calibrated: Calibrated
) -> Observations:
    """Tables for the conditions of each phase that have a cell at every seed. What is left of one is no table."""
    import numpy as np  # `status` rarely needs it

    tables = {}
    for phase in plan.contract.phases:
        for condition in plan.conditions(phase.conditions) if phase.runs_subject else ():
            own = [Cell(phase.name, condition, seed) for seed in seeds]
            own = plan.cells(phase, seeds) * len(seeds) if phase.once else own
            for column in plan.columns(phase):
                if all(cell in cells and column in cells[cell].columns for cell in own):
                    rows = [cells[cell].columns[column] for cell in own]
                    tables[TableKey(phase.name, condition, column)] = np.array(rows, dtype=np.float64)
    return Observations(seeds, tables, labels, calibrated)


def observations(case: Case, version: Version, position: Position) -> Observations:
    cells = {cell: case.evidence(done) for cell, (_, done) in position.done.items()}
    probed = {version.plan.phases[cell.phase].probe for cell in cells}
    labels = {name: case.labels(version, name) or {} for name in version.pins.data if name in probed}
    return observe(version.plan, position.seeds, cells, labels, position.calibrated)


def _settings(section: BaseModel, *without: str) -> Any:
    """Without defaults, so that keys which later versions add leave the digest as it was."""
    return section.model_dump(mode="json", exclude_defaults=True, exclude=set(without))


def basis_of(plan: Plan, pins: Pins, code: str, cell: Cell, earlier: str | None, calibrated: Calibrated) -> str:
    contract, phase = plan.contract, plan.phases[cell.phase]
    guards = plan.guards(cell.condition)
    banned = contract.guards.banned_content.sources if phase.probe and contract.guards.banned_content else ()
    read = {phase.data, *(source.partition(".")[0] for source in banned)} & set(plan.open_data(phase.name))
    scorers = {path: file for path, file in pins.files.items() if path.endswith(".py")}
    return digest(
        {
            "cell": cell,
            "code": code,
            "earlier": earlier,
            "calibrated": calibrated,
            "params": plan.params.get(cell.condition, contract.params),
            "phase": _settings(phase, "conditions"),
            "data": {
                str(name): [pins.data[str(name)].digest, _settings(contract.data[str(name)], "public", "cluster")]
                for name in read
            },
            "scores": phase.probe and [{name: _settings(score) for name, score in plan.scores.items()}, scorers],
            "guards": {name: _settings(guard, "conditions") for name, guard in guards.items()},
            "model": pins.model and contract.model and [pins.model.digest, _settings(contract.model, "id", "revision")],
            "vocabulary": contract.vocabulary,
            "threads": contract.limits.threads,
        }
    )


class _Walk:
    def __init__(self, case: Case, version: Version, code: str) -> None:
        self.case, self.version, self.plan, self.code = case, version, version.plan, code
        fallback = self.plan.contract.fallback
        self.at = Position(fallback.seeds if fallback and case.last(FallingBack) else self.plan.contract.seeds)
        # The runner chooses the basis that it signs, so the basis alone does not vouch for the cell or its code.
        self.recorded = {(done.cell, done.basis): done for done in case.all(CellDone).values() if done.code == code}

    def walk(self) -> Position:
        stage = self.dependencies()
        for phase in self.plan.contract.phases:
            if stage:
                break
            self.at.phase = phase
            stage = self.cells(phase) if phase.runs_subject else self.step(phase)
        self.at.violations[:0] = recorded_violations(self.case)
        self.at.stage = "invalid" if self.at.violations else stage or "done"
        return self.at

    def block(self, reason: str, hypotheses: Sequence[str] | None = None) -> Stage | None:
        everyone = hypothesis_names(self.plan)
        self.at.blocked = dict.fromkeys(hypotheses or everyone, reason) | self.at.blocked
        return "blocked" if set(self.at.blocked) >= set(everyone) else None

    def dependencies(self) -> Stage | None:
        relied = {(body.name, body.freeze): body for body in self.case.all(Reliance).values()}
        stage = None
        for name, dependency in self.plan.contract.depends_on.items():
            if (reliance := relied.get((name, self.version.pins.studies[name]))) is None:
                return "rely"
            needs = f"It needs {dependency.hypothesis} of {name} ({dependency.study}) to be {dependency.verdict}"
            if reliance.record is None:
                stage = self.block(f"{needs}, and that study failed its audit.", dependency.blocks)
                continue
            verdict = self.case.load(VerdictRecord, reliance.record).verdicts.get(dependency.hypothesis, "absent")
            if verdict != dependency.verdict:
                stage = self.block(f"{needs}, and it is {verdict}.", dependency.blocks)
        return stage

    def step(self, phase: Phase) -> Stage | None:
        if phase.signoff:
            return self.signoff(phase)
        from troth.auditors.analysis import EvidenceError, calibrate, check_gate  # scipy is slow to import

        seen = observations(self.case, self.version, self.at)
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
        self.at.terms = terms = Terms(
            phase=phase.name,
            code=self.code,
            cells=tuple(done.evidence for _, done in self.at.done.values()),
            calibrated=self.at.calibrated,
            data={name: pin for name, pin in sealed.items() if name in used and self.plan.opener(name) == phase.name},
        )
        latest = self.case.decision(phase.name)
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
            lineage = self.plan.lineage(cell)
            earlier = self.at.done[lineage[-1]][1] if lineage else None
            basis = basis_of(
                self.plan, self.version.pins, self.code, cell, earlier.evidence if earlier else None, self.at.calibrated
            )
            task = Task(cell, basis, self.case.evidence(earlier).state if earlier else None, self.at.calibrated)
            if (cell, basis) in self.recorded:
                self.at.done[cell] = (task, self.recorded[cell, basis])
            else:
                self.at.pending.append(task)
        if self.at.pending:
            return "cells"
        if any(done.violated for _, done in self.at.done.values()):
            return "invalid"
        return "open" if phase.probe and self.case.labels(self.version, phase.probe) is None else None

    def is_second_try(self, phase: Phase) -> bool:
        """Whether other code was scored on this sealed data. With no sign-off in the plan, that calls for one."""
        if not self.plan.is_sealed(phase) or any(earlier.signoff for earlier in self.plan.before(phase.name)):
            return False
        first = next(sealed for sealed in self.plan.contract.phases if self.plan.is_sealed(sealed))
        return phase is first and any(done.code != self.code for done in sealed_results(self.case).values())


def sealed_results(case: Case) -> dict[int, CellDone]:
    """The cells that were scored on data which the plan still holds sealed, by entry number."""
    current = {pin.digest for pin in case.version.pins.data.values() if pin.sealed}
    return {
        number: done
        for number, version, done in cells_with_plans(case)
        if (phase := version.plan.phases.get(done.cell.phase)) and phase.probe
        if version.pins.data[phase.probe].digest in current
    }


def cells_with_plans(case: Case) -> list[tuple[int, Version, CellDone]]:
    """Each recorded cell, with the plan that was in force when it ran."""
    versions = case.versions[::-1]
    return [
        (number, next(version for version in versions if version.number < number), done)
        for number, done in case.all(CellDone).items()
    ]
