"""One start of the referee: run the cells that may run, and put each on record as it finishes."""

import json
from collections.abc import Sequence
from contextlib import closing

lazy from distributed import Client

from troth.auditors.fallback import FallbackTrigger
from troth.auditors.guards.base import check_sealed_answers
from troth.auditors.history import labels_of
from troth.auditors.progress import StudyProgress, compute_progress
from troth.auditors.violations import refused_by, violations_at
from troth.errors import Finding, IntegrityError, UsageError, WorkerError, listed
from troth.ledger.evidence import EVIDENCE_FOLDER
from troth.ledger.keys import PublicKey
from troth.ledger.writer import Ledger
from troth.phases.command.state_files import OPAQUE
from troth.records.entries import CellDone, Crash, FallingBack, Opening, Start
from troth.records.plan import PhasePlan
from troth.registry import EXECUTORS
from troth.reports.text import number
from troth.runners.cell_permissions import refuse_readable
from troth.runners.executors.base import CellResult, Executor, ExecutorOptions, RunInputs
from troth.runners.referee import Referee
from troth.runners.workers.pool import CellError
from troth.study._shared.code import snapshot_name
from troth.study._shared.crashes import record_crash
from troth.study._shared.packages import StudyPackages, differing_packages
from troth.study._shared.probe_tests import new_probe_tests
from troth.study._shared.status_summary import rerun_note
from troth.study._shared.writable import WritableStudy
from troth.study._shared.wrong_answers import WrongAnswers
from troth.study.outcome import Progress


class Attempt:
    def __init__(
        self, study: WritableStudy, code: dict[str, bytes], packages: StudyPackages | None, progress: Progress
    ) -> None:
        self.study, self.history, self.ledger = study, study.history, study.ledger
        self.version, self.plan = study.history.version, study.history.version.plan
        self.code, self.snapshot = code, snapshot_name(code)
        self.packages, self.progress = packages, progress
        self.opened: set[str] = set()
        self.fallback = FallbackTrigger(self.history)
        self.wrong_answers = WrongAnswers(self.plan)

    def run(
        self, study_progress: StudyProgress, jobs: int | None, cluster: str | Client | None = None
    ) -> StudyProgress:
        """Go as far as the plan allows. Raises WorkerError, once the crash is on record."""
        refuse_readable(self.study.folder.path, self.study.key.path)
        with self.executor(study_progress, jobs, cluster) as executor:
            study_progress = self.start(executor, on_cluster=cluster is not None)
            while study_progress.stage in ("cells", "open") and (phase := study_progress.phase):
                if (
                    self.test_probes(executor, study_progress, [phase])
                    and self.open_data(phase)
                    and not self.fall_back()
                ):
                    self.run_cells(executor, study_progress)
                study_progress = compute_progress(self.history, self.snapshot)
            if study_progress.stage == "signoff" and study_progress.phase:
                self.test_probes(executor, study_progress, self.plan.after(study_progress.phase.name))
        return compute_progress(self.history, self.snapshot)

    def start(self, executor: Executor, on_cluster: bool) -> StudyProgress:
        packages, unrecorded = self.packages.pins if self.packages else None, self.study.unrecorded_results()
        machine, earlier = executor.start(), self.history.start_for(self.snapshot)
        for name in unrecorded:
            self.ledger.store(self.study.folder.read(f"{EVIDENCE_FOLDER}/{name}") or b"", name.partition(".")[2])
        code = snapshot_name(self.code, self.ledger)
        self.ledger.append(
            Start(code=code, cluster=on_cluster, packages=packages, unrecorded=tuple(unrecorded), **dict(machine))
        )
        if not (confinement := machine.confinement).is_full:
            self.progress(f"Workers are not fully confined on this system: {confinement}")
        study_progress = compute_progress(self.history, self.snapshot)
        before = earlier.packages if earlier and earlier.code == code else None
        if before and packages and (changed := differing_packages(before, packages)):
            note = f"These installed packages have changed, which counts as other code: {listed(changed)}."
            self.progress(" ".join([note, *rerun_note(self.history, study_progress)]))
        return study_progress

    def test_probes(self, executor: Executor, study_progress: StudyProgress, phases: Sequence[PhasePlan]) -> bool:
        """Says whether the study may go on."""
        if not isinstance(executor, Referee):
            return True
        for test in new_probe_tests(executor, self.history, study_progress, phases):
            self.ledger.append(test)
            if refused_by(self.plan, test):
                return False
        return True

    def executor(self, study_progress: StudyProgress, jobs: int | None, cluster: str | Client | None) -> Executor:
        name, path = "local" if cluster is None else "dask", self.study.folder.path
        kind: type[Executor] = EXECUTORS.load(str(EXECUTORS.newest(name)))
        if study_progress.phase:
            kind.refuse_unfit(self.plan.after(study_progress.phase.name))
        if cluster is not None and (self.plan.sealed_folders or any(d.independent for d in self.plan.data.values())):
            message = "a cluster cannot open a sealed folder, or test that items are `independent`. Run it locally."
            raise UsageError(Finding("cluster", message, "--cluster"))
        private = tuple(filter(None, [path, self.study.key.path]))
        return kind(
            RunInputs.of(self.history, self.code, path, unseal_folder=self.study.folder_files),
            ExecutorOptions(jobs, self.progress, cluster, self.history, private),
        )

    def open_data(self, phase: PhasePlan) -> bool:
        """Decrypt what the phase may use, and search the code for its answers. Says whether the code is clear."""
        for name in self.plan.open_data(phase.name):
            pin = self.version.pins.data[name]
            if pin.sealed is None or name in self.opened:
                continue
            self.study.load_data(self.study.key, only=name)
            if name not in self.study.data:
                raise IntegrityError(Finding("sealed", "the PI has not opened this data to the runner.", pin.file))
            check = check_sealed_answers(self.plan, name, self.study.data, self.history.with_frozen_code(self.code))
            labels = labels_of(self.plan, name, self.study.data[name])
            readers = list(self.study.log.keys.values())
            stored = {
                f: self.ledger.store(json.dumps(values).encode(), readers=readers) for f, values in labels.items()
            }
            opening = Opening(data=name, digest=pin.digest, code=self.snapshot, check=check, labels=stored)
            self.ledger.append(opening)
            self.opened.add(name)
            self.progress(f"Opened the sealed data {name}")
            if violations_at(self.history, opening):
                return False
        return True

    def run_cells(self, executor: Executor, study_progress: StudyProgress) -> None:
        try:
            with closing(executor.run(study_progress.pending)) as results:
                for count, result in enumerate(results, 1):
                    if self.packages:
                        self.packages.require_untouched()
                    record_cell(self.ledger, result, self.readers(result))
                    self.progress(
                        f"[{count}/{len(study_progress.pending)}] {describe(result, not self.hides_scores(result))}"
                    )
                    self.wrong_answers.see(result, self.study.data)
                    if result.violations or self.fall_back():
                        return
        except CellError as error:
            shown = record_crash(self.study, error, self.history.code(self.version.code_of(error.cell, self.snapshot)))
            if not self.fall_back():
                raise shown from None
        except WorkerError as error:
            self.ledger.append(Crash(cell=None, message=error.findings[0].message.splitlines()[0]))
            raise

    def fall_back(self) -> bool:
        if reason := self.fallback.reason():
            self.ledger.append(FallingBack(reason=reason))
            self.progress(f"Using the registered fallback: {reason}")
        return reason is not None

    def hides_scores(self, result: CellResult) -> bool:
        phase, looks = self.plan.phases[result.task.cell.phase], self.plan.looks
        return bool(self.plan.sealed_sources(phase) or (looks and phase.name in looks.phases and phase.scores_answers))

    def readers(self, result: CellResult) -> list[PublicKey]:
        """Those to whom a cell's evidence is encrypted, if it is."""
        is_sealed = self.plan.sealed_sources(self.plan.phases[result.task.cell.phase])
        return list(self.study.log.keys.values()) if is_sealed else []


def record_cell(ledger: Ledger, result: CellResult, readers: Sequence[PublicKey] = ()) -> None:
    evidence = result.evidence.adding(transcript=ledger.store(result.transcript, readers=readers))
    if result.state is not None:
        ledger.store(result.state, "safetensors", readers)
    ledger.append(
        CellDone(
            cell=result.task.cell,
            cache_key=result.task.cache_key,
            code=result.task.code,
            # A learn cell's evidence has no scores, and nobody could tell what comes next without it.
            evidence=ledger.store(evidence, readers=() if evidence.state else readers),
            seconds=round(result.seconds, 3),
            violated=bool(result.violations),
            machine=result.machine,
        )
    )


def describe(result: CellResult, is_open: bool) -> str:
    """A line of progress. Scores on sealed data are held back, so that nobody stops a run on seeing them."""
    facts = [f"{result.seconds:.1f} s"]
    scores = [score for score in result.evidence.columns.get("score", ()) if score is not None]
    if result.violations:
        facts.append("broke a guard")
    elif result.evidence.state and any(name.startswith(OPAQUE) for name in result.evidence.state.digests):
        facts.append(f"{result.evidence.state.bytes:,} bytes")
    elif result.evidence.state:
        facts.append(f"{result.evidence.state.parameters:,} parameters")
    elif scores and is_open:
        facts.append(f"score {number(sum(scores) / len(scores))}")
    printed = "".join(f"\n  | {line}" for line in result.printed.splitlines()) if is_open else ""
    return f"{result.task.cell}: {', '.join(facts)}{printed}"
