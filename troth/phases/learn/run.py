"""Give the subject its lessons, and observe the state that it returns."""

import random
from dataclasses import replace
from typing import Any

import numpy as np

from troth.auditors.scans.state_search import lessons_for
from troth.auditors.scans.traces import Lessons, shown, taught_phases
from troth.auditors.tasks import Task
from troth.auditors.teaching import lessons_of
from troth.errors import Finding, IntegrityError, counted
from troth.phases.command.run import CodeRunner
from troth.phases.command.state_files import OPAQUE
from troth.records.canonical import stored_name
from troth.records.cells import EVERY_CONDITION, Cell
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import PhasePlan, Plan
from troth.records.tensors import read_tensors
from troth.runners.executors.base import CellResult
from troth.runners.workers.pool import CellError, WorkerOutput, tensors_in
lazy from troth.runners.referee import Referee


class LearnRunner(CodeRunner):
    function = "learn"

    def __init__(self, plan: Plan, phase: PhasePlan) -> None:
        super().__init__(plan, phase)
        self._lessons: dict[tuple[str, ...], Lessons] = {}

    def items(self, task: Task, referee: Referee) -> list[Any]:
        rows = lessons_of(self.plan, task.cell, referee.data) if self.phase.data else []
        order = list(range(len(rows)))
        random.Random(task.cell.seed).shuffle(order)
        return [shown(rows[index], self.phase.shown_fields) for index in order]

    def record(self, result: CellResult, output: WorkerOutput, referee: Referee) -> CellResult:
        cell = result.task.cell
        tensors, has_adapter = tensors_in(cell, output.tensors), self.plan.has_adapter(cell.condition)
        # If only some conditions have the adapter, a state that all inherit is checked as they use it.
        is_checked = has_adapter or cell.condition != EVERY_CONDITION
        if referee.model and is_checked and (fault := referee.model.state_fault(tensors, has_adapter)):
            raise CellError(cell, fault)
        file, of_torch = stored_name(output.tensors, "safetensors"), tensors.keys() & output.reply.torch_tensors
        state = self._search(cell, referee).observe(tensors, file, of_torch)
        return replace(
            result, evidence=result.evidence.adding(state=state, columns=state.columns), state=output.tensors
        )

    def _search(self, cell: Cell, referee: Referee) -> Lessons:
        phases = taught_phases(self.plan, cell)
        if phases not in self._lessons:
            self._lessons[phases] = lessons_for(
                self.plan, phases, referee.data, referee.model.features if referee.model else None
            )
        return self._lessons[phases]

    def check_state(self, evidence: CellEvidence, referee: Referee) -> None:
        cell, state = evidence.cell, evidence.state
        assert state
        tensors = tensors_in(cell, referee.inputs.fetch(state.file))
        found = self._search(cell, referee).observe(tensors, state.file, state.torch_tensors)
        if found.raw_traces and not state.raw_traces:
            message = f"its state holds {counted(found.raw_traces, 'lesson')}, and the record says none."
            raise IntegrityError(Finding("replay", message, str(cell)))

    def outputs(self, evidence: CellEvidence, transcript: Transcript, state: bytes | None) -> dict[str, dict[str, Any]]:
        return {
            f"the tensor {name}": {"digest": tensor.digest}
            if name.startswith(OPAQUE)
            else {"value": np.nan_to_num(tensor.values).ravel().tolist()}
            for name, tensor in read_tensors(state or b"").items()
        }

    def is_opaque(self, item: str) -> bool:
        return self.phase.calls == "command" and item.startswith(f"the tensor {OPAQUE}")
