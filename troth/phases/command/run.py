"""What the phases that run a study's code share in the referee: the job, and what every such cell records."""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from troth.auditors.tasks import Task
from troth.auditors.teaching import vocabulary
from troth.phases.command.spec import CodeSettings
from troth.records.cells import EVERY_CONDITION
from troth.records.evidence import CellEvidence, Intervention, StateObservation, Transcript
from troth.records.observations import Weights
from troth.runners.cell_permissions import access_for
from troth.runners.executors.base import CellResult
from troth.runners.phase import PhaseRunner
from troth.runners.workers.pool import CellError, WorkerOutput
from troth.runners.workers.subject import SUBJECT_FILE
from troth.runners.workers.wire import Job, Script
lazy from troth.runners.referee import Referee


class Called(NamedTuple):
    output: WorkerOutput
    intervention: Intervention | None


class CodeRunner(PhaseRunner):
    function: ClassVar[str]
    """The subject's function. Its handler has the same name, in the kind's worker.py."""

    @property
    def handler(self) -> str:
        if self.phase.calls == "command":
            return "troth.phases.command.script:run_script"
        return f"troth.phases.{self.function}.worker:{self.function}"

    def items(self, task: Task, referee: Referee) -> list[Any]:
        """What the function is given."""
        return []

    def script(self, referee: Referee) -> Script:
        """Called if the phase has a command."""
        settings = self.phase.read(CodeSettings)
        script = Script(command=settings.command, output=settings.output, answer=None, numbers=())
        if not self.phase.data:
            return script
        rows, spec = referee.data[self.phase.data], self.plan.data[self.phase.data]
        file = spec.file.lower().removesuffix(".gz")
        was_numbered = rows.fields[-1] == "id" and rows.ids == [str(n) for n in range(1, len(rows.ids) + 1)]
        form = {
            "suffix": file[-4:] if file.endswith((".csv", ".tsv")) else ".jsonl",
            "names": {f"{name}_": name for name in spec.columns} | spec.columns,
            "omit": ("id",) * was_numbered,
        }
        return script.model_copy(update=form)

    def job(self, task: Task, referee: Referee, condition: str, state: StateObservation | None) -> Job:
        plan = self.plan
        return Job(
            kind=self.function,
            part=self.phase.part,
            handler=self.handler,
            cell=task.cell._replace(condition=condition),
            function=f"{SUBJECT_FILE}:{self.function}",
            params=plan.condition(condition).params,
            calibrated=dict(task.calibrated),
            vocabulary=vocabulary(plan, self.phase.name, referee.data),
            torch_tensors=state.torch_tensors if state else (),
            watch_model=any("weights" in guard.needs for guard in plan.guards_of(condition).values()),
            has_model=plan.model is not None,
            lends_model=referee.worker_model is not None,
            has_adapter=plan.has_adapter(condition) or condition == EVERY_CONDITION,
            script=self.script(referee) if self.phase.calls == "command" else None,
            access=access_for(self.phase, referee.folders_for(self.phase)),
        )

    def given_state(self, task: Task, referee: Referee) -> tuple[bytes, Intervention | None]:
        try:
            return task.given_state(self.plan, referee.inputs.fetch)
        except ValueError as error:
            raise CellError(task.cell, f"{error}.", cause="intervention") from None

    def call(self, task: Task, referee: Referee) -> Called:
        state, intervention = self.given_state(task, referee)
        job = self.job(task, referee, task.cell.condition, task.state).model_copy(
            update={"items": self.items(task, referee)}
        )
        return Called(self.work(job, state, referee), intervention)

    def work(self, job: Job, state: bytes, referee: Referee) -> WorkerOutput:
        return referee.work(job, state)

    def judge(self, task: Task, called: Called, referee: Referee) -> CellResult:
        output, reply = called.output, called.output.reply
        evidence = CellEvidence(cell=task.cell, cache_key=task.cache_key, intervention=called.intervention)
        started = CellResult(
            task, evidence.adding(reply.module), Transcript(log=reply.log), None, output.printed, output.seconds
        )
        result = self.record(started, output, referee)
        if referee.model is None:
            return result
        weights = Weights(referee=referee.model.observe(), worker=reply.model, worker_had_model=output.had_model)
        return replace(result, evidence=result.evidence.adding(weights))

    def record(self, result: CellResult, output: WorkerOutput, referee: Referee) -> CellResult:
        """The result with this kind's own evidence added."""
        raise NotImplementedError
