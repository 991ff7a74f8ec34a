"""`troth try`: every guard on, open data only, and no key, ledger or verdict."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from troth.auditors.history import labels_of
from troth.auditors.progress import observe
from troth.auditors.statistics import EvidenceError, calibrate, check_gate
from troth.auditors.tasks import task_for
from troth.auditors.verdicts import guard_totals, idle_guards
from troth.contracts.schema import Phase, Score
from troth.errors import Exit, Finding, WorkerError, counted
from troth.phases.imports.run import previews
from troth.phases.stream.rows import stream_fault
from troth.records.evidence import CellEvidence
from troth.records.plan import Cell, Plan
from troth.records.results import Observations
from troth.runners.backends.transformers.files import digest_files, find_model
from troth.runners.referee import Referee, RunInputs
from troth.study._shared.attempt import describe
from troth.study._shared.code import subject_code
from troth.study._shared.draft import Draft, read_draft, study_folder
from troth.study._shared.folders import fit_folders
from troth.study._shared.generate_data import with_rehearsal_data
from troth.study._shared.import_notes import with_accounts
from troth.study._shared.leak_checks import refuse_readable
from troth.study._shared.obligations import rehearsed
from troth.study.outcome import Outcome, PathArgument, Progress, failure, quietly
from troth.tables.dataset import DataSet


def rehearse(study: PathArgument = ".", *, jobs: int | None = None, progress: Progress = quietly) -> Outcome:
    """Run the plan on its first seed. Open data stands in for sealed data, and nothing is written."""
    draft = with_rehearsal_data(read_draft(study_folder(study), open_only=True))
    draft.require_runnable()
    accounts = list(previews(draft))
    if draft.plan.only_imports:
        return with_accounts(Outcome("Nothing was recorded, and a rehearsal gives no verdict."), accounts, ahead=True)
    rehearsal = Rehearsal(draft, draft.plan.contract.seeds[:1], progress)
    try:
        violations = rehearsal.run(jobs)
    except WorkerError as error:
        return replace(failure(error), notes=tuple(rehearsal.notes))
    if rehearsal.plan.obligations:
        return rehearsed(rehearsal.cells.values())
    totals = guard_totals(rehearsal.plan, rehearsal.cells.values())
    notes = [*rehearsal.notes, *(f"{name} checked {total.checked:,} {total.unit}." for name, total in totals.items())]
    if not violations and rehearsal.is_whole:
        violations = idle_guards(totals)
    outcome = Outcome(
        f"The rehearsal ran {counted(len(rehearsal.cells), 'cell')}, and no guard objected. It gives no verdict.",
        notes=tuple(notes),
        details={"guards": {name: total.checked for name, total in totals.items()}},
    )
    if not violations:
        return with_accounts(outcome, accounts, ahead=True)
    failed = replace(outcome, summary="The rehearsal broke a guard. A real run would be INVALID.", status="failed")
    return replace(failed, compliance="violated", findings=tuple(violations), exit_code=Exit.VIOLATED)


def _most_alike(plan: Plan, sealed: str, candidates: Sequence[str]) -> str:
    """The last one, unless another shares the sealed set's generator and more of its params."""
    own = plan.contract.data[sealed]

    def likeness(name: str) -> int:
        other = plan.contract.data[name]
        return (
            sum(item in other.params.items() for item in own.params.items()) if other.generate == own.generate else -1
        )

    return max(reversed(candidates), key=likeness)


class Rehearsal:
    def __init__(self, draft: Draft, seeds: Sequence[int], progress: Progress) -> None:
        self.draft, self.seeds, self.progress = draft, seeds, progress
        self.notes: list[str] = []
        self.data = {name: rows for name, rows in draft.data.items() if not draft.plan.contract.data[name].sealed}
        self.plan = self._with_stand_ins(draft.plan)
        self.cells: dict[Cell, CellEvidence] = {}
        self.calibrated: dict[str, float | str] = {}
        self.is_whole = not self.notes
        self._states: dict[str, bytes] = {}

    def _with_stand_ins(self, plan: Plan) -> Plan:
        contract = plan.contract
        phases = [phase for phase in contract.phases if phase.data in self.data]
        probed, taught = [p.probe for p in phases if p.probe], [p.learn for p in phases if p.learn]
        sealed = [name for name in contract.data if name not in self.data]
        for name in sealed if phases else ():
            is_taught = any(phase.learn == name for phase in contract.phases)
            candidates = taught or probed if is_taught else probed or taught
            if any(phase.stream and phase.probe == name for phase in contract.phases):
                candidates = list(filter(self._holds_streams, probed)) or list(filter(self._holds_streams, taught))
            if not candidates:
                continue
            stand_in = _most_alike(plan, name, candidates)
            source = self.data[stand_in]
            fields = [field for own in contract.phases if own.choices for field in own.choices.fields or ()]
            blank = dict.fromkeys([*(score.against for score in plan.scores.values()), "expected", *fields], "?")
            rows = [blank | row for row in source.rows]
            self.data[name] = DataSet(source.file, source.digest, source.secret, rows, source.lines)
            self.notes.append(f"{name} is sealed, so {stand_in} stood in for it.")
        if sealed and not probed:  # the PI's own scorer may need fields that only the sealed rows have
            simple = {name: Score(match="exact") if own.function else own for name, own in plan.scores.items()}
            contract = contract.model_copy(update={"score": simple.pop("score"), "scores": simple})
        return Plan(contract)

    def _holds_streams(self, name: str) -> bool:
        return not any(stream_fault(row["input"]) for row in self.data[name].rows)

    def observations(self) -> Observations:
        labels = {name: labels_of(self.plan, name, rows) for name, rows in self.data.items()}
        return observe(self.plan, self.seeds, self.cells, labels, self.calibrated)

    def run(self, jobs: int | None) -> list[Finding]:
        """Returns the violations that stopped it."""
        folder, spec, model = self.draft.folder, self.plan.contract.model, None
        refuse_readable(folder.path)
        code = subject_code(folder, self.draft.plan)
        if spec:
            self.progress(f"Loading {spec.id}")
            digest_files(model := find_model(spec, folder.path)[0])
        materials = RunInputs(self.plan, code, self.draft.files, self.data, model, self._states.__getitem__)
        with Referee(replace(materials, folders=fit_folders(self.draft)), jobs) as referee:
            referee.start()
            for phase in self.plan.contract.phases:
                if phase.data and phase.data not in self.data:
                    self.notes.append(
                        f"The rehearsal ended at {phase.name}: no open data can stand in for {phase.data}."
                    )
                    self.is_whole = False
                    break
                if violations := self._cells(referee, phase):
                    return [] if self._is_the_stand_ins_doing(violations) else violations
                if (phase.gate or phase.calibrate) and not self._step(phase):
                    self.is_whole = False
                    break
        return []

    def _is_the_stand_ins_doing(self, violations: list[Finding]) -> bool:
        """One fixed example from open data is banned here only because that data stands in for the sealed set."""
        sealed = [name for name, spec in self.plan.contract.data.items() if spec.sealed]
        (message, *others) = {finding.message for finding in violations}
        if others or violations[0].code != "banned_content" or not any(f", {name}." in message for name in sealed):
            return False
        self.notes.append(
            f"The rehearsal ended early: {message} A run is INVALID if the sealed data has that text too."
        )
        self.is_whole = False
        return True

    def _cells(self, referee: Referee, phase: Phase) -> list[Finding]:
        cells = self.plan.cells(phase, self.seeds)
        tasks = [task_for(self.plan, cell, self.seeds, self.cells, self.calibrated) for cell in cells]
        with closing(referee.run(tasks)) as results:
            for result in results:
                self.cells[result.task.cell] = result.evidence
                if result.evidence.state and result.state is not None:
                    self._states[result.evidence.state.file] = result.state
                self.progress(describe(result, is_open=True))
                if result.violations:
                    return result.violations
        return []

    def _step(self, phase: Phase) -> bool:
        """A gate is shown and passed over, since one seed decides little. Says whether the rehearsal can go on."""
        try:
            if phase.calibrate:
                self.calibrated = self.calibrated | calibrate(self.plan, phase, self.observations())
                self.notes.append(f"{phase.name} calibrated {self.calibrated}.")
            else:
                holds = check_gate(self.plan, phase, self.observations()).holds
                self.notes.append(f"The gate {phase.name} {'holds' if holds else 'does not hold'} in this rehearsal.")
        except EvidenceError as error:
            self.notes.append(f"{phase.name} cannot be computed in this rehearsal: {error}")
            return not phase.calibrate
        return True
