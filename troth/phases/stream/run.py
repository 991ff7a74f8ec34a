"""Play a cell's streams, and score its answers with and without each lesion."""

from dataclasses import replace
from functools import cached_property

from troth.auditors.tasks import Task
from troth.phases.command.run import Called
from troth.phases.probe.run import ProbeRunner
from troth.phases.stream.player import Carrier, Player, StreamedCell
from troth.phases.stream.rows import stream_fault
from troth.phases.stream.spec import Lesioned, StreamSettings
from troth.phases.stream.version_1 import Player1
from troth.records.evidence import CellEvidence, Transcript
from troth.records.observations import Carried
from troth.runners.executors.base import CellResult
from troth.runners.workers.pool import WorkerOutput
from troth.tables.dataset import DataSet
lazy from troth.runners.referee import Referee

_PLAYERS = {"stream/1": Player1, "stream/2": Player}


class StreamRunner(ProbeRunner):
    @cached_property
    def settings(self) -> StreamSettings:
        return self.phase.read(StreamSettings)

    @property
    def handler(self) -> str:
        return "troth.phases.stream.worker:take_turn"

    def order(self, referee: Referee) -> list[int]:
        return referee.data[self.settings.probe].secret_order

    def call(self, task: Task, referee: Referee) -> Called:
        state, intervention = self.given_state(task, referee)
        subject, control = Carrier(self.job(task, referee, task.cell.condition, task.state), state), None
        if task.control and (learned := task.control.state):
            job = self.job(task, referee, task.control.cell.condition, learned)
            control = Carrier(job, referee.inputs.fetch(learned.file))

        def objects(carried: Carried) -> bool:
            evidence = CellEvidence(cell=task.cell, cache_key=task.cache_key).adding(carried)
            return bool(referee.checked(task, evidence, Transcript(), "state_held").violations)

        data = referee.data[self.settings.probe]
        player = _PLAYERS[self.phase.method](self.settings, data, objects, referee.work, subject)
        return Called(player.play(control), intervention)

    def record(self, result: CellResult, output: WorkerOutput, referee: Referee) -> CellResult:
        assert isinstance(output, StreamedCell)
        task, transcript = result.task, result.transcript.adding(ids=referee.data[self.settings.probe].ids)
        evidence = referee.checked(task, result.evidence.adding(output.carried), transcript, "state_held")
        if evidence.violations:  # a state over its budget was never asked a query
            return replace(result, evidence=evidence, transcript=transcript)
        lesioned = {name: self.answers(task.cell, given, referee) for name, given in output.lesioned.items()}
        transcript = transcript.adding(Lesioned(answers=lesioned) if lesioned else None)
        return super().record(replace(result, evidence=evidence, transcript=transcript), output, referee)

    def stand_in(self, rows: DataSet) -> DataSet | None:
        return None if any(stream_fault(row["input"]) for row in rows.rows) else super().stand_in(rows)
