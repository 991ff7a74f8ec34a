"""Record the numbers that the subject declares."""

from dataclasses import replace

from troth.phases.command.run import CodeRunner
from troth.phases.measure.spec import MeasureSettings
from troth.runners.executors.base import CellResult
from troth.runners.replies import declared_columns
from troth.runners.workers.pool import WorkerOutput
from troth.runners.workers.wire import Script
lazy from troth.runners.referee import Referee


class MeasureRunner(CodeRunner):
    function = "measure"

    def script(self, referee: Referee) -> Script:
        return super().script(referee).model_copy(update={"numbers": self.phase.read(MeasureSettings).measure})

    def record(self, result: CellResult, output: WorkerOutput, referee: Referee) -> CellResult:
        columns = declared_columns(result.task.cell, self.phase.read(MeasureSettings).measure, output.reply.numbers, 1)
        return replace(result, evidence=result.evidence.adding(columns=columns))
