"""One start of the referee: run the cells that may run, and put each on record as it finishes."""

import json
from collections.abc import Sequence
from contextlib import closing

lazy from distributed import Client

from troth.auditors.fallback import FallbackTrigger
from troth.auditors.guards.base import check_sealed_answers
from troth.auditors.history import labels_of
from troth.auditors.progress import StudyProgress, compute_progress
from troth.auditors.recompute import is_hidden
from troth.errors import Finding, IntegrityError, WorkerError
from troth.ledger.keys import PublicKey
from troth.ledger.private_keys import seal
from troth.ledger.writer import Ledger
from troth.phases.command.state_files import OPAQUE
from troth.records.entries import CellDone, Crash, FallingBack, Opening, Start
from troth.records.plan import PhasePlan
from troth.registry import EXECUTORS
from troth.reports.text import number
from troth.runners.cell_permissions import refuse_readable
from troth.runners.executors.base import CellResult, Executor, ExecutorOptions, RunInputs
from troth.runners.workers.pool import CellError
from troth.study._shared.code import snapshot_name
from troth.study._shared.crashes import record_crash
from troth.study._shared.writable import WritableStudy
from troth.study._shared.wrong_answers import WrongAnswers
from troth.study.outcome import Progress


class Attempt:
    def __init__(self, study: WritableStudy, code: dict[str, bytes], progress: Progress) -> None:
        self.study, self.history, self.ledger = study, study.history, study.ledger
        self.version, self.plan = study.history.version, study.history.version.plan
        self.code, self.snapshot = code, snapshot_name(code)
        self.progress = progress
        self.opened: set[str] = set()
        self.fallback = FallbackTrigger(self.history)
        self.wrong_answers = WrongAnswers(self.plan)

    def run(
        self, study_progress: StudyProgress, jobs: int | None, cluster: str | Client | None = None
    ) -> StudyProgress:
        """Go as far as the plan allows. Raises WorkerError, once the crash is on record."""
        refuse_readable(self.study.folder.path, self.study.key.path)
        with self.executor(study_progress, jobs, cluster) as executor:
            machine, code = executor.start(), snapshot_name(self.code, self.ledger)
            self.ledger.append(Start(code=code, cluster=cluster is not None, **dict(machine)))
            if not (confinement := machine.confinement).is_full:
                self.progress(f"Workers are not fully confined on this system: {confinement}")
            while study_progress.stage in ("cells", "open") and study_progress.phase:
                if self.open_data(study_progress.phase) and not self.fall_back():
                    self.run_cells(executor, study_progress)
                study_progress = compute_progress(self.history, self.snapshot)
        return study_progress

    def executor(self, study_progress: StudyProgress, jobs: int | None, cluster: str | Client | None) -> Executor:
        name, path = "local" if cluster is None else "dask", self.study.folder.path
        kind: type[Executor] = EXECUTORS.load(str(EXECUTORS.newest(name)))
        if study_progress.phase:
            kind.refuse_unfit(list(self.plan.phases.values())[len(self.plan.before(study_progress.phase.name)) :])
        private = tuple(filter(None, [path, self.study.key.path]))
        return kind(
            RunInputs.of(self.history, self.code, path),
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
            check = check_sealed_answers(self.plan, name, self.study.data, self.code)
            labels = labels_of(self.plan, name, self.study.data[name])
            stored = {field: self.ledger.store(json.dumps(values).encode()) for field, values in labels.items()}
            self.ledger.append(Opening(data=name, digest=pin.digest, code=self.snapshot, check=check, labels=stored))
            self.opened.add(name)
            self.progress(f"Opened the sealed data {name}")
            if check.findings:
                return False
        return True

    def run_cells(self, executor: Executor, study_progress: StudyProgress) -> None:
        try:
            with closing(executor.run(study_progress.pending)) as results:
                for count, result in enumerate(results, 1):
                    record_cell(self.ledger, result, self.snapshot, self.readers(result))
                    self.progress(
                        f"[{count}/{len(study_progress.pending)}] {describe(result, not self.hides_scores(result))}"
                    )
                    self.wrong_answers.see(result, self.study.data)
                    if result.violations or self.fall_back():
                        return
        except CellError as error:
            shown = record_crash(self.study, error, self.code)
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
        return self.plan.is_sealed(phase) or bool(looks and phase.name in looks.phases and phase.scores_answers)

    def readers(self, result: CellResult) -> list[PublicKey]:
        """Those to whom the transcript is encrypted, if it is."""
        return list(self.study.log.keys.values()) if is_hidden(self.plan, result.task.cell) else []


def record_cell(ledger: Ledger, result: CellResult, code: str, readers: Sequence[PublicKey] = ()) -> None:
    transcript = result.transcript.model_dump_json().encode()
    stored = ledger.store(seal(transcript, *readers), "age") if readers else ledger.store(transcript)
    if result.state is not None:
        ledger.store(result.state, "safetensors")
    ledger.append(
        CellDone(
            cell=result.task.cell,
            cache_key=result.task.cache_key,
            code=code,
            evidence=ledger.store(result.evidence.adding(transcript=stored)),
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
