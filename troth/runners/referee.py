"""Run cells: give each worker its arguments, then generate, score and guard. Study code is never imported here."""

import json
import random
import threading
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from troth.auditors.guards import check_cell
from troth.auditors.guards.banned_content import ban_for
from troth.auditors.guards.base import GuardContext
from troth.auditors.scans.traces import Lessons, shown, taught_phases
from troth.auditors.scorers.base import answers_digest, score_answers, scorings
from troth.auditors.tasks import Task
from troth.auditors.teaching import lessons_of, vocabulary
from troth.contracts.schema import Score
from troth.errors import Finding, UsageError
from troth.phases.obligations.spec import ObligationsContract
from troth.phases.obligations.verdicts import columns_of
from troth.phases.probe.choices import chosen, offered
from troth.phases.probe.episodes import probe_in_episodes
from troth.phases.probe.spec import CONFIDENCE
from troth.phases.stream.run import Carrier, StreamedCell, play
from troth.records import limits
from troth.records.canonical import sha256
from troth.records.entries import Confinement, Machine, Platform
from troth.records.evidence import NOT_FINITE, CellEvidence, Check, Intervention, StateObservation, Transcript
from troth.records.plan import EVERY_CONDITION, Cell, Plan
from troth.records.watched_modules import Repeat
from troth.runners import machine
from troth.runners.cell_permissions import access_for, script_for, widest_access
from troth.runners.data_folders import DataFolder
from troth.runners.workers.pool import CellError, Pool, WorkerOutput, tensors_in
from troth.runners.workers.preloading import setup_for
from troth.runners.workers.subject import SUBJECT_FILE
from troth.runners.workers.wire import Job
from troth.tables.dataset import DataSet, Row
from troth.tables.jsonl import depth

if TYPE_CHECKING:
    from troth.runners.backends.transformers.model import TransformersModel

_MOST_JOBS_BY_DEFAULT = 8
_UNSTORED = f"{'0' * 64}.json"

T = TypeVar("T")
_Called = tuple[WorkerOutput, Intervention | None, StreamedCell | None]


@dataclass(frozen=True)
class RunInputs:
    plan: Plan
    code: Mapping[str, bytes]
    scorers: Mapping[str, bytes]
    data: Mapping[str, DataSet]
    """May gain sealed data sets as they are opened."""
    model_folder: Path | None
    fetch: Callable[[str], bytes]
    is_replay: bool = False
    folders: Mapping[str, DataFolder] = field(default_factory=dict)


@dataclass(frozen=True)
class CellResult:
    """A finished cell. Its evidence names its transcript once the caller has stored that."""

    task: Task
    evidence: CellEvidence
    transcript: Transcript
    state: bytes | None
    printed: str
    seconds: float
    machine: Machine | None = None
    """Where it ran, if on a cluster."""

    @property
    def violations(self) -> list[Finding]:
        return [finding for check in self.evidence.checks.values() for finding in check.findings]


class Referee:
    def __init__(self, materials: RunInputs, jobs: int | None = None) -> None:
        self.materials = materials
        self.plan, self.data, contract = materials.plan, materials.data, materials.plan.contract
        self.jobs = jobs or max(1, min(_MOST_JOBS_BY_DEFAULT, machine.usable_cores() // contract.limits.threads))
        self._lessons: dict[tuple[str, ...], Lessons] = {}
        self._judging = threading.Lock()  # a cluster's worker calls `run` from several threads, and has one model
        folder = None if self.plan.obligations else materials.model_folder
        imported = materials.code if SUBJECT_FILE in materials.code else {}  # a command imports for itself
        setup = setup_for(contract.limits, imported, folder, contract.model, materials.scorers)
        self._pool = Pool(setup, contract.limits, widest_access(self.plan, materials.folders))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()
        if model := vars(self).pop("model", None):  # its modules form cycles, and the next run may load another
            self._lessons.clear()
            model.watched.network.to("meta")  # frees the weights, and takes far less time than a collection

    @cached_property
    def model(self) -> "TransformersModel | None":
        if self.materials.model_folder is None or self.plan.contract.model is None:
            return None
        from troth.runners.backends.transformers.model import TransformersModel

        return TransformersModel(self.materials.model_folder, self.plan.contract.model)

    def start(self) -> tuple[Platform, Confinement]:
        """Load the model while the nursery loads its own, and find out how well a worker is confined."""
        platform = machine.describe(self.model.device if self.model else "cpu")
        confinement = self._pool.self_test()
        if self.plan.contract.confinement == "required" and not confinement.is_full:
            message = f"the contract requires confined workers, and this system gives: {confinement}. Use Linux 6.12+."
            raise UsageError(Finding("confinement", message, "confinement"))
        return platform, confinement

    def run(self, tasks: Sequence[Task]) -> Generator[CellResult, None, None]:
        """Results as cells finish. Closing the iterator, or a cell's crash, kills the workers that are left."""
        if terms := self.plan.obligations:  # one at a time, since each is timed
            yield from (self._played(task, terms) for task in tasks)
            return
        waiting = iter(tasks)
        running: dict[Future[_Called], Task] = {}
        with ThreadPoolExecutor(self.jobs) as threads:
            try:
                running |= {threads.submit(self._call, task): task for task in islice(waiting, self.jobs)}
                while running:
                    finished, _ = wait(running, return_when=FIRST_COMPLETED)
                    # What has succeeded is kept before a crash beside it ends the run.
                    future = min(
                        (item for item in running if item in finished), key=lambda item: bool(item.exception())
                    )
                    for folder in self.materials.folders.values():
                        folder.require_untouched()
                    task, called = running.pop(future), future.result()
                    running |= {threads.submit(self._call, task): task for task in islice(waiting, 1)}
                    with self._judging:
                        result = self._judge(task, *called)
                    yield result
            finally:
                while wait(running, timeout=0.01).not_done:
                    self._pool.cancel()

    def _played(self, task: Task, terms: ObligationsContract) -> CellResult:
        from troth.phases.obligations.run import Player  # polars is slow to import

        started, code = time.monotonic(), self.materials.code
        player = Player(terms, task.cell, self.model, lambda job: self._pool.run(job, b"", code), _checked_answer)
        results, played = player.test(answers_only=self.materials.is_replay)
        evidence = CellEvidence(
            cell=task.cell, basis=task.basis, transcript=_UNSTORED, columns=columns_of(results), obligations=results
        )
        return CellResult(task, evidence, Transcript(played=played), None, player.printed, time.monotonic() - started)

    def _order(self, cell: Cell) -> list[int]:
        """The order in which a cell gets its rows."""
        phase = self.plan.phases[cell.phase]
        data = self.data[phase.data] if phase.data else None
        if data and phase.probe and (phase.stream or self.plan.is_sealed(phase)):
            return data.secret_order
        order = list(range(len(data.rows))) if data else []
        if phase.learn:
            random.Random(cell.seed).shuffle(order)
        return order

    def _job(self, task: Task, cell: Cell, state: StateObservation | None) -> Job:
        phase = self.plan.phases[cell.phase]
        return Job(
            kind="learn" if phase.learn else "probe" if phase.probe else "measure",
            cell=cell,
            function=f"{SUBJECT_FILE}:{phase.kind}",
            params=self.plan.params.get(cell.condition, self.plan.contract.params),
            calibrated=dict(task.calibrated),
            vocabulary=vocabulary(self.plan, phase.name, self.data),
            torch_tensors=state.torch_tensors if state else (),
            watch_model="frozen_model" in self.plan.guards(cell.condition),
            has_model=self.plan.contract.model is not None,
            has_adapter=self.plan.has_adapter(cell.condition) or cell.condition == EVERY_CONDITION,
            script=script_for(self.plan, phase, self.data),
            access=access_for(phase, self.materials.folders),
        )

    def _call(self, task: Task) -> _Called:
        cell, phase = task.cell, self.plan.phases[task.cell.phase]
        job = self._job(task, cell, task.state)
        try:
            state, intervention = task.given_state(self.plan, self.materials.fetch)
        except ValueError as error:
            raise CellError(cell, f"{error}.") from None
        if phase.stream:
            played = self._stream(task, Carrier(job, state))
            return played.returned, intervention, played
        given = self.data[phase.probe].rows if phase.probe else []
        if phase.learn and phase.data:
            given = lessons_of(self.plan, cell, self.data)
        rows = (given[index] for index in self._order(cell))
        items = [shown(row, phase.show) if phase.learn else row["input"] for row in rows]
        job, call = (
            job.model_copy(update={"items": items}),
            partial(self._pool.run, state=state, code=self.materials.code),
        )
        if phase.probe and (allowance := self.plan.allowance(cell.condition)) and allowance.reset_every:
            return probe_in_episodes(job, allowance.reset_every, self._order(cell), call), intervention, None
        return call(job), intervention, None

    def _stream(self, task: Task, own: Carrier) -> StreamedCell:
        cell, phase, control = task.cell, self.plan.phases[task.cell.phase], None
        if task.control and (learned := task.control.state):
            job = self._job(task, cell._replace(condition=task.control.cell.condition), learned)
            control = Carrier(job, self.materials.fetch(learned.file))

        def call(job: Job, state: bytes, carried: bytes) -> WorkerOutput:
            return self._pool.run(job, state, self.materials.code, carried)

        is_budgeted = "carried_budget" in self.plan.guards(cell.condition)
        budget = self.plan.contract.guards.carried_budget if is_budgeted else None
        return play(phase, self.data[str(phase.probe)], budget, call, own, control)

    def _judge(
        self, task: Task, returned: WorkerOutput, intervention: Intervention | None, played: StreamedCell | None
    ) -> CellResult:
        started, cell, reply = time.monotonic(), task.cell, returned.reply
        phase = self.plan.phases[cell.phase]
        evidence = CellEvidence(
            cell=cell,
            basis=task.basis,
            transcript=_UNSTORED,
            worker_model=reply.model,
            worker_had_model=returned.had_model,
            module=reply.module,
            intervention=intervention,
        )
        transcript = Transcript(log=reply.log)
        if phase.learn:
            self._require_fitting(cell, returned.tensors)
            learned = self.observe_state(cell, returned.tensors, reply.torch_tensors)
            evidence = evidence.model_copy(update={"state": learned, "columns": learned.columns})
        elif phase.measure:
            evidence = evidence.model_copy(update={"columns": _declared(cell, phase.measure, reply.numbers, 1)})
        else:
            evidence = evidence.model_copy(update={"carried": played and played.carried})
            evidence, transcript = self._probed(task, evidence, returned, played.lesioned if played else {})
        if self.model:
            evidence = evidence.model_copy(update={"referee_model": self.model.watched.observe()})
        guards = self.plan.guards(cell.condition)
        checks = self._checked(task, evidence, transcript, *(guards.keys() - evidence.checks)).checks
        evidence = evidence.model_copy(update={"checks": {name: checks[name] for name in guards}})
        state = returned.tensors if phase.learn else None
        return CellResult(
            task, evidence, transcript, state, returned.printed, returned.seconds + time.monotonic() - started
        )

    def _require_fitting(self, cell: Cell, state: bytes) -> None:
        """Where only some conditions have the adapter, a state that all inherit is checked as they use it."""
        has_adapter = self.plan.has_adapter(cell.condition)
        if not (self.model and self.model.lora) or (cell.condition == EVERY_CONDITION and not has_adapter):
            return
        if fault := self.model.state_fault(tensors_in(cell, state), has_adapter):
            raise CellError(cell, fault)

    def observe_state(self, cell: Cell, content: bytes, torch_tensors: Iterable[str]) -> StateObservation:
        phases = taught_phases(self.plan, cell)
        if phases not in self._lessons:
            self._lessons[phases] = Lessons(self.plan, phases, self.data, self.model.reader if self.model else None)
        tensors = tensors_in(cell, content)
        return self._lessons[phases].observe(tensors, f"{sha256(content)}.safetensors", tensors.keys() & torch_tensors)

    def _probed(
        self, task: Task, evidence: CellEvidence, returned: WorkerOutput, lesioned: Mapping[str, list[Any]]
    ) -> tuple[CellEvidence, Transcript]:
        cell, reply = evidence.cell, returned.reply
        phase = self.plan.phases[cell.phase]
        data, order = self.data[str(phase.probe)], self._order(cell)
        transcript = Transcript(ids=data.ids, log=reply.log)
        if _objects((evidence := self._checked(task, evidence, transcript, "carried_budget")).checks):
            return evidence, transcript  # a state over its budget was never asked a query
        numbers = _in_file_order(cell, reply.numbers, order) if reply.numbers else []
        columns = _declared(cell, phase.numbers, numbers, len(order))

        def checked(given: list[Any]) -> list[Any]:
            return [_checked_answer(cell, answer) for answer in _in_file_order(cell, given, order)]

        if self.model is None:
            answers = checked(reply.answers)
        else:
            from troth.runners.backends.transformers.model import UnfitError

            banned = [banned.text for banned in ban_for(self.plan, phase.name, self.data).whole.values()]
            has_adapter = task.state and self.plan.has_adapter(cell.condition)
            adapter = tensors_in(cell, task.given_state(self.plan, self.materials.fetch)[0]) if has_adapter else {}
            prompts, sent = self.model.prepare(
                _in_file_order(cell, reply.asks, order), tensors_in(cell, returned.tensors), banned, bool(adapter)
            )
            transcript = transcript.model_copy(update={"sent": sent, "frame": self.model.watched.frame})
            evidence = self._checked(task, evidence, transcript, "banned_content", "fixed_width")
            if _objects(evidence.checks):
                return evidence, transcript  # what broke a guard never reaches the model
            try:
                if phase.choices:
                    texts = [offered(phase.choices, row) for row in data.rows]
                    likelihoods = self.model.weigh(prompts, adapter, phase.choices, texts)
                    transcript = transcript.model_copy(update={"likelihoods": likelihoods})
                    answers, columns[CONFIDENCE] = map(list, zip(*map(chosen, likelihoods), strict=True))
                else:
                    answers = self.model.answer(prompts, adapter)
            except UnfitError as error:
                raise CellError(cell, str(error)) from None
            columns["abstained"] = [float(item.abstained) for item in sent]
        lesioned = {name: checked(given) for name, given in lesioned.items()}
        repeats = tuple(Repeat(row=own.row, answer=_checked_answer(cell, own.answer)) for own in returned.repeats)
        transcript = transcript.model_copy(update={"answers": answers, "repeats": repeats, "lesioned": lesioned})
        scorers = scorings(self.plan, task, self.data, transcript)
        scores = {name: self._score(cell, *scoring) for name, scoring in scorers.items()}
        evidence = evidence.model_copy(update={"columns": scores | columns, "answers": answers_digest(answers, data)})
        return evidence, transcript

    def _checked(self, task: Task, evidence: CellEvidence, transcript: Transcript, *guards: str) -> CellEvidence:
        """The evidence with these guards' results added. Each guard runs once, when all that it reads is there."""
        checks = check_cell(GuardContext(self.plan, evidence, transcript, self.data, task.state), only=guards)
        return evidence.model_copy(update={"checks": evidence.checks | checks})

    def _score(self, cell: Cell, score: Score, rows: list[Row], answers: Sequence[Any]) -> list[float | None]:
        if not score.function:
            return score_answers(score, rows, answers)
        pairs = [[answer, row] for answer, row in zip(answers, rows, strict=True) if answer != NOT_FINITE]
        job = Job(kind="score", cell=cell, function=score.function, items=pairs)
        given = _declared(cell, ["score"], self._pool.run(job, b"", self.materials.scorers).reply.numbers, len(pairs))
        for value in given["score"] if score.range else ():
            if value is not None and score.range and not score.range[0] <= value <= score.range[1]:
                raise CellError(cell, f"{score.function} gave {value:g}, outside its range {list(score.range)}.")
        values = iter(given["score"])
        return [None if answer == NOT_FINITE else next(values) for answer in answers]


def _objects(checks: Mapping[str, Check]) -> bool:
    return any(check.findings for check in checks.values())


def _in_file_order(cell: Cell, items: list[T], order: list[int]) -> list[T]:
    if len(items) != len(order):
        raise CellError(cell, f"it was given {len(order):,} inputs, and did not return one result for each.")
    return [items[place] for place in sorted(range(len(order)), key=order.__getitem__)]


def _declared(
    cell: Cell, names: Sequence[str], numbers: list[dict[str, float | None]], count: int
) -> dict[str, list[float | None]]:
    if (names and len(numbers) != count) or any(set(own) != set(names) for own in numbers):
        given = next((sorted(own) for own in numbers if set(own) != set(names)), [])
        raise CellError(cell, f"the phase declares the numbers {list(names)}, and the subject gave others.", f"{given}")
    return {name: [own[name] for own in numbers] for name in names}


def _checked_answer(cell: Cell, answer: Any) -> Any:
    if isinstance(answer, str | int):
        return answer
    if depth(answer) > limits.ROW_DEPTH:
        raise CellError(cell, f"an answer is nested past the limit of {limits.ROW_DEPTH} levels.")
    try:
        json.dumps(answer, allow_nan=False)
    except ValueError:
        return NOT_FINITE
    return answer
