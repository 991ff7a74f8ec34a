"""Measure a learned state again, from its file."""

from collections.abc import Iterator

from troth.auditors.phase import PhaseAuditor
from troth.auditors.tasks import Task
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import PhasePlan, Plan
lazy from troth.auditors.recompute import Recomputation
lazy from troth.auditors.scans.state_search import lessons_for
lazy from troth.auditors.scans.traces import MODEL_FORMS, Lessons, taught_phases
lazy from troth.records.tensors import read_tensors


class LearnAuditor(PhaseAuditor):
    def __init__(self, plan: Plan, phase: PhasePlan) -> None:
        super().__init__(plan, phase)
        self._lessons: dict[tuple[str, ...], Lessons] = {}

    def recompute(
        self, task: Task, evidence: CellEvidence, transcript: Transcript, audit: Recomputation
    ) -> Iterator[str]:
        yield from super().recompute(task, evidence, transcript, audit)
        state, phases = evidence.state, taught_phases(self.plan, task.cell)
        assert state
        if phases not in self._lessons:
            self._lessons[phases] = lessons_for(self.plan, phases, audit.data, reader=None)
        try:
            tensors = read_tensors(audit.history.fetch(state.file))
        except ValueError as error:
            yield f"its state cannot be read: {error}."
            return
        computed = self._lessons[phases].observe(tensors, state.file, state.torch_tensors)
        is_same_size = all(evidence.columns.get(name, size) == size for name, size in computed.columns.items())
        if not is_same_size or computed.model_copy(update={"traces": state.traces}) != state:
            yield "the recorded size of its state is not that of the state's file."
        if audit.same_wording and computed.traces != tuple(t for t in state.traces if t.form not in MODEL_FORMS):
            yield "the recorded raw traces are not those in the state's file."

    def not_recomputed(self, replayed: bool, relearned: bool) -> list[str]:
        skipped = [*super().not_recomputed(replayed, relearned)]
        return skipped if relearned else [*skipped, "the learned states (--relearn)"]
