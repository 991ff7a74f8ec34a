"""Run a draft under the one plan walker, on a ledger in memory, with open data in place of sealed."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from troth.auditors.conduct import unconfined
from troth.auditors.guards.base import GuardContext
from troth.auditors.history import PlanVersion, StudyHistory, labels_of
from troth.auditors.progress import PlanWalker, StudyProgress
from troth.auditors.violations import PHASE_NAME, refused_by
from troth.contracts.resolve import score_plan
from troth.contracts.units import choose_scorer
from troth.errors import Finding
from troth.ledger.writer import MemoryLedger
from troth.records.entries import CellDone, DataPin, Freeze, FrozenCode, ModelPin
from troth.records.evidence import CellEvidence
from troth.records.plan import Plan
from troth.records.results import Observations
from troth.runners.cell_permissions import refuse_readable
from troth.runners.executors.base import CellResult, ExecutorOptions, RunInputs
from troth.runners.referee import Referee
from troth.study._shared.attempt import describe, record_cell
from troth.study._shared.code import snapshot_name, subject_code
from troth.study._shared.draft import Draft
from troth.study._shared.folders import fit_folders
from troth.study._shared.pinning import plan_pins
from troth.study._shared.probe_tests import new_probe_tests
from troth.study._shared.stand_ins import stand_in_for
from troth.study._shared.wrong_answers import WrongAnswers
from troth.study.outcome import Progress

_NO_DIGEST = "0" * 64


class Rehearsal:
    def __init__(self, draft: Draft, seeds: Sequence[int], progress: Progress) -> None:
        self.draft, self.seeds, self.progress = draft, seeds, progress
        self.notes: list[str] = []
        self.deviations: list[Finding] = []
        self.caveats: list[Finding] = []
        self.data = {name: rows for name, rows in draft.data.items() if not draft.plan.data[name].sealed}
        self.stand_ins = [name for name in draft.plan.data if name not in self.data and self._stand_in_for(name)]
        self.is_whole = not self.stand_ins
        self.wrong_answers = WrongAnswers(draft.plan)
        self._ledger = MemoryLedger()
        self._history = StudyHistory(self._ledger.entries, self._ledger.files.__getitem__, self.data)

    def _stand_in_for(self, sealed: str) -> bool:
        """Says whether any open data would do."""
        if found := stand_in_for(self.draft.plan, sealed, self.data):
            self.data[sealed] = found[1]
            self.notes.append(f"{sealed} is sealed, so {found[0]} stood in for it.")
        return found is not None

    def _plan(self) -> Plan:
        """It takes no looks, and ends where no data can stand in."""
        plan, phases = self.draft.plan, {}
        for phase in plan.written_phases:
            name = phase.name
            if phase.data and phase.data not in self.data:
                self.notes.append(f"The rehearsal ended at {name}: no open data can stand in for {phase.data}.")
                self.is_whole = False
                break
            phases[name] = phase.model_copy(update={"part": None})
        scores = plan.scores
        if not any(phase.scores_answers and not plan.is_sealed(phase) for phase in plan.phases.values()):
            # A scorer from outside Troth may need fields that only the sealed rows have.
            exact = score_plan(choose_scorer("exact"))
            scores = {name: exact if score.function or score.plugin else score for name, score in scores.items()}
        data = {name: spec for name, spec in plan.data.items() if name in self.data}
        changed = {"phases": phases, "scores": scores, "data": data, "depends_on": {}, "looks": None}
        return plan.model_copy(update=changed)

    def _freeze(self, frozen_code: dict[str, bytes]) -> None:
        """Nothing here is sealed or signed, so most pins are placeholders."""
        plan, draft = self._plan(), self.draft
        data = {
            name: DataPin(
                file=plan.data[name].file,
                digest=rows.digest,
                rows=len(rows.rows),
                sealed=None,
                table_format=rows.table_format,
            )
            for name, rows in self.data.items()
        }
        model = plan.model and ModelPin(id=plan.model.id, digest=_NO_DIGEST)
        frozen = FrozenCode(snapshot=snapshot_name(frozen_code, self._ledger), packages={})
        pins = plan_pins(draft, plan, self._ledger, data=data, model=model, studies={}, frozen_code=frozen)
        self._ledger.append(Freeze.model_construct(pins=pins, pi="", runner="", grants={}, nonce=""))
        self._history.assume(PlanVersion(1, pins, plan, draft.parsed.content, draft.parsed.document))

    @property
    def cells(self) -> list[CellEvidence]:
        return [self._history.evidence(done) for done in self._history.all(CellDone).values()]

    def observations(self) -> Observations:
        seen = self._walker.observations()
        return replace(seen, labels={name: labels_of(self.draft.plan, name, rows) for name, rows in self.data.items()})

    def run(self, jobs: int | None, frozen_code: dict[str, bytes] | None = None) -> list[Finding]:
        """Returns the violations that stopped it. Until some code is frozen, the folder's stands in for it."""
        folder = self.draft.folder
        refuse_readable(folder.path)
        code = subject_code(folder, self.draft.plan)
        self._freeze(code if frozen_code is None else frozen_code)
        inputs = RunInputs.of(self._history, code, folder.path, purpose="rehearsal", folders=fit_folders(self.draft))
        if not inputs.plan.phases:
            self._walk(snapshot_name(code))
            return []
        with Referee(inputs, ExecutorOptions(jobs, self.progress)) as referee:
            if not (confinement := referee.start().confinement).is_full:
                self._warn(unconfined([confinement]), is_deviation=confinement.can_leak)
            while (progress := self._walk(snapshot_name(code))).stage == "cells":
                with closing(referee.run(progress.pending)) as results:
                    for result in results:
                        record_cell(self._ledger, result)
                        self.progress(describe(result, is_open=True))
                        self.wrong_answers.see(result, self.data)
                        if result.violations:
                            self.notes += progress.notes
                            return [] if self._is_the_stand_ins_doing(result, referee) else result.violations
            tests = list(new_probe_tests(referee, self._history, progress, referee.plan.phases.values()))
        for finding in (finding for test in tests for finding in test.findings):
            self._warn(finding, is_deviation=finding.code == PHASE_NAME)
        self.notes += progress.notes
        self.is_whole &= progress.stage == "done"
        return [finding for test in tests for finding in refused_by(referee.plan, test)]

    def _warn(self, finding: Finding, is_deviation: bool) -> None:
        is_deviation &= finding.code not in self.draft.plan.accept
        (self.deviations if is_deviation else self.caveats).append(finding)

    def _walk(self, code: str) -> StudyProgress:
        self._walker = PlanWalker(self._history, self._history.version, code, rehearsal_seeds=self.seeds)
        return self._walker.walk()

    def _is_the_stand_ins_doing(self, result: CellResult, referee: Referee) -> bool:
        context = GuardContext(referee.plan, result.evidence, result.transcript, self.data, result.task.state)
        objecting = (name for name, check in result.evidence.checks.items() if check.findings)
        if not all(
            referee.guards[name].blames_stand_in(replace(context, guard=name), self.stand_ins) for name in objecting
        ):
            return False
        message = result.violations[0].message
        self.notes.append(
            f"The rehearsal ended early: {message} A run is INVALID if the sealed data has that text too."
        )
        self.is_whole = False
        return True
