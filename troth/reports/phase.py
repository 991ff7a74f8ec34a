"""What a phase kind adds to the report. Each kind's answer is in its `report.py`."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from troth.auditors.progress import StudyProgress
from troth.records.plan import PhasePlan, Plan
from troth.records.verdict import VerdictRecord
from troth.registry import phase_part
from troth.reports.blocks import Block
from troth.tables.dataset import DataSet


class PhaseReporter:
    judged: ClassVar[tuple[str, str]] = ("hypothesis", "hypotheses")
    """What gets a verdict, if the plan's analysis is `judged_by` this phase."""

    def __init__(self, plan: Plan, phase: PhasePlan) -> None:
        self.plan, self.phase = plan, phase

    def sections(self, progress: StudyProgress) -> dict[str, Iterable[Block]]:
        """By title. Those of several phases that share a title are joined."""
        return {}

    def under_verdict(self, name: str, record: VerdictRecord) -> Iterable[Block]:
        return ()

    def seed_tables(self, record: VerdictRecord) -> Iterable[Block] | None:
        """In place of the usual tables by seed."""
        return None

    def limits_of_proof(self, progress: StudyProgress) -> Iterable[str]:
        return ()

    def items(self, progress: StudyProgress, data: Mapping[str, DataSet]) -> Iterable[dict[str, Any]]:
        """For `troth items`, beside the answers that cells gave."""
        return ()

    def terms(self) -> Mapping[str, Any]:
        """Its settings, as a pre-registration lists them."""
        return self.phase.settings


def reporters_of(plan: Plan) -> list[PhaseReporter]:
    return [phase_part(phase.method, "report", PhaseReporter)(plan, phase) for phase in plan.phases.values()]


def judged_nouns(plan: Plan) -> tuple[str, str]:
    """What gets a verdict, in the singular and the plural."""
    judges = (reporter for reporter in reporters_of(plan) if reporter.phase.name == plan.analysis.judged_by)
    return next((reporter.judged for reporter in judges), PhaseReporter.judged)
