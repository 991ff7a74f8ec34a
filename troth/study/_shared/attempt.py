"""One start of the referee: run the cells that may run, and put each on record as it finishes."""

import json
from contextlib import closing
from typing import TYPE_CHECKING

from troth.auditors.fallback import FallbackTrigger
from troth.auditors.guards import sealed_answers
from troth.auditors.history import labels_of
from troth.auditors.progress import StudyProgress, compute_progress
from troth.contracts.schema import Phase
from troth.errors import Finding, IntegrityError, WorkerError
from troth.ledger.keys import seal
from troth.phases.command.state_files import OPAQUE
from troth.records.entries import CellDone, Crash, FallingBack, Opening, Start
from troth.reports.text import number
from troth.runners.backends.transformers.files import find_pinned_model
from troth.runners.referee import CellResult, Referee, RunInputs
from troth.runners.workers.pool import CellError
from troth.study._shared.code import snapshot_name
from troth.study._shared.crashes import record_crash
from troth.study._shared.folders import pinned_folders
from troth.study._shared.frozen import WritableStudy
from troth.study._shared.leak_checks import refuse_readable
from troth.study.outcome import Progress

if TYPE_CHECKING:
    from distributed import Client

    from troth.runners.executors.dask.executor import DaskExecutor


class Attempt:
    def __init__(self, held: WritableStudy, code: dict[str, bytes], progress: Progress) -> None:
        self.held, self.history, self.ledger = held, held.history, held.ledger
        self.version, self.plan = held.history.version, held.history.version.plan
        self.code, self.snapshot = code, snapshot_name(code)
        self.progress = progress
        self.opened: set[str] = set()
        self.fallback = FallbackTrigger(self.history)

    def run(
        self, study_progress: StudyProgress, jobs: int | None, cluster: "str | Client | None" = None
    ) -> StudyProgress:
        """Go as far as the plan allows. Raises WorkerError, once the crash is on record."""
        refuse_readable(self.held.folder.path, self.held.key.path)
        with self.referee(jobs) if cluster is None else self.dispatch(study_progress, jobs, cluster) as referee:
            platform, confinement = referee.start()
            code = snapshot_name(self.code, self.ledger)
            self.ledger.append(
                Start(code=code, platform=platform, confinement=confinement, cluster=cluster is not None)
            )
            if not confinement.is_full:
                self.progress(f"Workers are not fully confined on this system: {confinement}")
            while study_progress.stage in ("cells", "open") and study_progress.phase:
                if self.open_data(study_progress.phase) and not self.fall_back():
                    self.run_cells(referee, study_progress)
                study_progress = compute_progress(self.history, self.snapshot)
        return study_progress

    def referee(self, jobs: int | None) -> Referee:
        spec, pin, model = self.plan.contract.model, self.version.pins.model, None
        if spec and pin:
            self.progress(f"Loading {spec.id}")
            model = find_pinned_model(spec, self.held.folder.path, pin)
        scorers = self.history.files(self.version.pins.files)
        folders = pinned_folders(self.history, self.held.folder.path)
        materials = RunInputs(self.plan, self.code, scorers, self.held.data, model, self.history.fetch, folders=folders)
        return Referee(materials, jobs)

    def dispatch(self, study_progress: StudyProgress, jobs: int | None, cluster: "str | Client") -> "DaskExecutor":
        from troth.runners.executors.dask.executor import DaskExecutor, refuse_network  # dask is optional

        if study_progress.phase:
            refuse_network(self.plan.contract.phases[len(self.plan.before(study_progress.phase.name)) :])
        return DaskExecutor(cluster, self.held, self.code, jobs, self.progress)

    def open_data(self, phase: Phase) -> bool:
        """Decrypt what the phase may use, and search the code for its answers. Says whether the code is clear."""
        for name in self.plan.open_data(phase.name):
            pin = self.version.pins.data[name]
            if pin.sealed is None or name in self.opened:
                continue
            self.held.load_data(self.held.key, only=name)
            if name not in self.held.data:
                raise IntegrityError(Finding("sealed", "the PI has not opened this data to the runner.", pin.file))
            check = sealed_answers.check(self.plan, name, self.held.data, self.code)
            labels = labels_of(self.plan, name, self.held.data[name])
            stored = {field: self.ledger.store(json.dumps(values).encode()) for field, values in labels.items()}
            self.ledger.append(Opening(data=name, digest=pin.digest, code=self.snapshot, check=check, labels=stored))
            self.opened.add(name)
            self.progress(f"Opened the sealed data {name}")
            if check.findings:
                return False
        return True

    def run_cells(self, referee: "Referee | DaskExecutor", study_progress: StudyProgress) -> None:
        try:
            with closing(referee.run(study_progress.pending)) as results:
                for count, result in enumerate(results, 1):
                    self.record(result)
                    self.progress(
                        f"[{count}/{len(study_progress.pending)}] {describe(result, not self.is_sealed(result))}"
                    )
                    if result.violations or self.fall_back():
                        return
        except CellError as error:
            shown = record_crash(self.held, error, self.code)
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

    def is_sealed(self, result: CellResult) -> bool:
        return self.plan.is_sealed(self.plan.phases[result.task.cell.phase])

    def record(self, result: CellResult) -> None:
        transcript = result.transcript.model_dump_json(exclude_defaults=True).encode()
        if self.plan.contract.reveal == "never" and self.is_sealed(result):
            stored = self.ledger.store(seal(transcript, *self.held.log.keys.values()), "age")
        else:
            stored = self.ledger.store(transcript)
        if result.state is not None:
            self.ledger.store(result.state, "safetensors")
        evidence = self.ledger.store(result.evidence.model_copy(update={"transcript": stored}))
        self.ledger.append(
            CellDone(
                cell=result.task.cell,
                basis=result.task.basis,
                code=self.snapshot,
                evidence=evidence,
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
