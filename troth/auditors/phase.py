"""What a phase kind tells the plan walker and the audit. Each kind's answer is in its `audit.py`."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING

from troth.auditors.scorers.base import Scoring
from troth.auditors.tasks import Task
from troth.errors import Finding
from troth.records.entries import Imported
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import PhasePlan, Plan
from troth.records.results import Analysis
from troth.records.verdict import VerdictRecord
from troth.registry import phase_part
from troth.tables.dataset import DataSet
lazy from troth.auditors.history import PlanVersion, StudyHistory
lazy from troth.auditors.progress import PlanWalker, Stage
lazy from troth.auditors.recompute import Recomputation

if TYPE_CHECKING:
    from troth.phases.imports.matching import ImportSummary

Overruled = Mapping[str, tuple[str, str]]
"""The verdict and reason of each hypothesis that is settled already."""


class PhaseAuditor:
    """Every method is pure. The defaults are those of a phase that adds nothing of its own."""

    def __init__(self, plan: Plan, phase: PhasePlan) -> None:
        self.plan, self.phase = plan, phase

    def advance(self, walker: PlanWalker) -> Stage | None:
        """Take a phase that has no cells. Gives the stage at which the study stops here, or None to go on."""
        return None

    def rehearse(self, walker: PlanWalker) -> Stage | None:
        """In place of `advance`, in `troth try`."""
        return None

    def shape_faults(self, evidence: CellEvidence) -> Iterable[str]:
        """What a cell's evidence lacks, as far as that shows without the data."""
        return ()

    def recompute(
        self, task: Task, evidence: CellEvidence, transcript: Transcript, audit: Recomputation
    ) -> Iterable[str]:
        """Where a cell's evidence contradicts its transcript or state. The caller stops at the first fault."""
        return ["its transcript has calls to a model, which this phase does not make."] if transcript.calls else []

    def scorings(self, task: Task, transcript: Transcript, data: Mapping[str, DataSet]) -> dict[str, Scoring]:
        """For each column of scores: its scorer's name, and the rows that its answers are held against."""
        return {}

    def outputs_digest(self, evidence: CellEvidence) -> Hashable:
        """Equal for two cells that gave the same outputs."""
        return evidence.answers

    def made_entry(self, body: Imported) -> bool:
        return False

    def summary(self, history: StudyHistory, version: PlanVersion) -> ImportSummary | None:
        """The results that the phase has taken from elsewhere, if it waits for any."""
        return None

    def entries_out_of_turn(self, history: StudyHistory) -> Iterable[Finding]:
        """Called with the open data loaded."""
        return ()

    def deviations(self, history: StudyHistory) -> Iterable[Finding]:
        return ()

    def not_recomputed(self, replayed: bool, relearned: bool) -> Iterable[str]:
        """What the audit had to take on trust."""
        if replayed or not self.phase.has_cells:
            return []
        return ["the subject's answers" + (" and the model's" if self.plan.model else "") + " (--replay)"]

    def judge(self, cells: Iterable[CellEvidence], overruled: Overruled) -> Analysis:
        """The verdicts, if the plan's analysis is `judged_by` this phase."""
        raise NotImplementedError

    def attachments(self, record: VerdictRecord) -> dict[str, bytes]:
        """Files for report/failures, by path. The verdict record must hold all that is in them."""
        return {}


def auditor_of(plan: Plan, phase: PhasePlan) -> PhaseAuditor:
    return _auditor_class(phase.method)(plan, phase)


def auditors_of(plan: Plan) -> list[PhaseAuditor]:
    return [auditor_of(plan, phase) for phase in plan.phases.values()]


@cache
def _auditor_class(method: str) -> type[PhaseAuditor]:
    return phase_part(method, "audit", PhaseAuditor)
