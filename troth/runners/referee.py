"""Run cells on this machine: give each to its phase's runner, and lend that the workers, model, scorers and guards.

Study code is never imported here.
"""

import copy
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

from troth.auditors.guards.base import GuardContext, check_cell
from troth.auditors.scorers.base import Scoring
from troth.auditors.tasks import Task
from troth.entry_points import PluginError
from troth.errors import Finding, UsageError
from troth.records.analysis import Column
from troth.records.cells import Cell
from troth.records.entries import Machine
from troth.records.evidence import NOT_FINITE, CellEvidence, Transcript
from troth.records.plan import SCORE, GuardStage, PhasePlan
from troth.registry import BACKENDS, GUARDS, SCORERS
from troth.runners import machine
from troth.runners.backends.base import Model, ModelError
from troth.runners.cell_permissions import widest_access
from troth.runners.data_folders import DataFolder, pinned_folders
from troth.runners.executors.base import CellResult, Executor, ExecutorOptions, RunInputs
from troth.runners.opened_folders import OpenedFolders, stand_in_folders
from troth.runners.phase import runner_of
from troth.runners.plugin_pins import require_pinned_plugins
from troth.runners.plugin_scores import plugin_scores
from troth.runners.replies import declared_columns
from troth.runners.workers.pool import CellError, Pool, WorkerOutput
from troth.runners.workers.preloading import setup_for
from troth.runners.workers.tools import SCORE_BY_FUNCTION
from troth.runners.workers.wire import Job
from troth.tables.dataset import DataSet

_MOST_JOBS_BY_DEFAULT = 8


class Referee(Executor):
    def __init__(self, inputs: RunInputs, options: ExecutorOptions | None = None) -> None:
        options = options or ExecutorOptions()
        self.inputs, self.plan, self.data, plan = inputs, inputs.plan, inputs.data, inputs.plan
        self.jobs = options.jobs or max(1, min(_MOST_JOBS_BY_DEFAULT, machine.usable_cores() // plan.limits.threads))
        self._plugin_files = require_pinned_plugins(inputs.pins)
        self.guards = {name: guard.load(GUARDS) for name, guard in plan.guards.items()}
        self.runners = {name: runner_of(plan, phase) for name, phase in plan.phases.items() if phase.has_cells}
        self._backend, self._location = plan.model and plan.model.load(BACKENDS), inputs.study
        if self._backend:
            options.progress(f"Loading {self._backend.id}")
            pin = None if inputs.purpose == "rehearsal" else inputs.pins.model
            self._location = self._backend.locate(inputs.study, plan, pin, inputs.model_folder)
            self._backend = self._backend.as_pinned(pin) if pin else self._backend
        self.folders = inputs.folders or pinned_folders(plan, inputs.pins, inputs.fetch, inputs.study)
        self._scorer_files = {path: inputs.fetch(name) for path, name in inputs.pins.files.items()}
        self._alter: Callable[[Job], Job] = lambda job: job
        self._judging = threading.Lock()  # a cluster's worker calls `run` from several threads, and has one model
        calls_subject = any(phase.calls == "subject" for phase in plan.phases.values())
        self.worker_model = self._backend.worker_model(self._location) if self._backend and calls_subject else None
        handlers = [runner.handler for runner in self.runners.values() if runner.handler]
        frozen = {f"{path}/frozen.py": source for path, source in inputs.frozen_code.items() if path.endswith(".py")}
        code = {**inputs.code, **frozen} if calls_subject else {}
        setup = setup_for(plan.limits, code, self._scorer_files, handlers, self.worker_model)
        watches = plan.model is None and any("weights" in guard.needs for guard in plan.guards.values())
        self._pool = Pool(
            setup.model_copy(update={"watches_modules": watches}), plan.limits, widest_access(plan, self.folders)
        )

        unseal = inputs.unseal_folder
        self._opened = OpenedFolders(plan, unseal, self._pool.scratch_root) if unseal else None

    def close(self) -> None:
        self._pool.close()
        if model := vars(self).pop("model", None):
            model.close()

    @cached_property
    def model(self) -> Model | None:
        return self._backend.open(self._location) if self._backend else None

    def start(self) -> Machine:
        """Load the model while the fork server loads its own, and find out how well a worker is confined."""
        platform = machine.describe(self.model.device if self.model else "cpu")
        confinement = self._pool.self_test()
        if self.plan.confinement == "required" and not confinement.is_full:
            message = f"the contract requires confined workers, and this system gives: {confinement}. Use Linux 6.12+."
            raise UsageError(Finding("confinement", message, "confinement"))
        return Machine(platform=platform, confinement=confinement, speedups=self.model.speedups if self.model else ())

    def run(self, tasks: Sequence[Task]) -> Generator[CellResult]:

        waiting = iter(tasks)
        running: dict[Future[Any], Task] = {}
        with ThreadPoolExecutor(self.jobs) as threads:

            def submit(count: int) -> None:
                for task in islice(waiting, count):
                    running[threads.submit(self.runners[task.cell.phase].call, task, self)] = task

            try:
                submit(self.jobs)
                while running:
                    finished, _ = wait(running, return_when=FIRST_COMPLETED)
                    # What has succeeded is kept before a crash beside it ends the run.
                    future = min(
                        (item for item in running if item in finished), key=lambda item: bool(item.exception())
                    )
                    for folder in self.folders.values():
                        folder.require_untouched()
                    task, called = running.pop(future), future.result()
                    submit(1)
                    try:
                        with self._judging:
                            result = self._judge(task, called)
                    except PluginError as error:
                        raise CellError(task.cell, error.summary, error.detail, "plugin") from None
                    yield result
            finally:
                while wait(running, timeout=0.01).not_done:
                    self._pool.cancel()

    def _judge(self, task: Task, called: Any) -> CellResult:
        started = time.monotonic()
        try:
            result = self.runners[task.cell.phase].judge(task, called, self)
        except ModelError as error:
            raise CellError(task.cell, str(error)) from None
        # The plan says which columns a cell has, though a later Troth may measure more.
        planned, measured = self.plan.phases[task.cell.phase].columns, result.evidence.columns
        evidence = result.evidence.adding(columns={name: measured[name] for name in planned if name in measured})
        checks = self.checked(task, evidence, result.transcript).checks
        evidence = evidence.adding(checks={name: checks[name] for name in self.plan.guards_of(task.cell.condition)})
        return replace(result, evidence=evidence, seconds=result.seconds + time.monotonic() - started)

    def work(self, job: Job, state: bytes = b"", carried: bytes = b"") -> WorkerOutput:
        """Have a new worker do a job with the subject's code."""
        return self._pool.run(self._alter(job), state, self.code_for(job.cell.condition), carried)

    def code_for(self, condition: str) -> Mapping[str, bytes]:
        return self.inputs.frozen_code if self.plan.has_frozen_code(condition) else self.inputs.code

    def with_stand_in(self, name: str, rows: DataSet, change: Callable[[Job], Job]) -> Self:
        """A view that has other rows for one data set, and alters each job. It shares the workers."""
        view = copy.copy(self)
        view.data, view._alter, view._opened = {**self.data, name: rows}, change, None
        return view

    def folders_for(self, phase: PhasePlan) -> dict[str, DataFolder]:
        sealed = self._opened.of(phase) if self._opened else stand_in_folders(self.plan, phase, self.data, self.folders)
        return {**self.folders, **sealed}

    def checked(
        self, task: Task, evidence: CellEvidence, transcript: Transcript, stage: GuardStage | None = None
    ) -> CellEvidence:
        """The evidence with the results of the guards of one stage, or of all that have not run."""
        due = {
            n: guard for n, guard in self.guards.items() if n not in evidence.checks and stage in (None, guard.stage)
        }
        code = self.code_for(task.cell.condition)
        checks = check_cell(due, GuardContext(self.plan, evidence, transcript, self.data, task.state, code=code))
        return evidence.adding(checks=evidence.checks | checks)

    def score(self, cell: Cell, scoring: Scoring) -> list[float | None]:
        """The PI's function and a plug-in's scorer run in a worker, away from the key."""
        scorer = self.plan.scores[scoring.score]
        if not (scorer.function or scorer.plugin):
            return scoring.by(scorer.load(SCORERS))
        pairs = [
            [answer, row] for answer, row in zip(scoring.answers, scoring.rows, strict=True) if answer != NOT_FINITE
        ]
        if scorer.plugin:
            given = plugin_scores(self._pool, cell, scorer, self._plugin_files[scorer.plugin], pairs)
        else:
            job = Job(kind="score", handler=SCORE_BY_FUNCTION, cell=cell, function=str(scorer.function), items=pairs)
            numbers = self._pool.run(job, b"", self._scorer_files).reply.numbers
            given = declared_columns(cell, [SCORE], numbers, len(pairs))[SCORE]
        bounds = Column("measured", True, scorer.least, scorer.greatest)
        for value in (value for value in given if value is not None and not bounds.low <= value <= bounds.high):
            raise CellError(cell, f"{scorer.function} gave {value:g}, outside its range {[bounds.low, bounds.high]}.")
        values = iter(given)
        return [None if answer == NOT_FINITE else next(values) for answer in scoring.answers]
