"""Judge a system's recorded answers again, and give each obligation its verdict."""

from collections.abc import Iterable, Iterator

from troth.auditors.phase import Overruled, PhaseAuditor
from troth.auditors.tasks import Task
from troth.phases.obligations.evidence import StreamAnswers, recorded_results, results_in
from troth.phases.obligations.spec import PlannedObligations
from troth.phases.obligations.verdicts import analyse_obligations
from troth.records.evidence import CellEvidence, Transcript
from troth.records.results import Analysis
from troth.records.verdict import VerdictRecord
lazy from troth.auditors.recompute import Recomputation
lazy from troth.phases.obligations.trials.cells import recheck_streams


class ObligationsAuditor(PhaseAuditor):
    def shape_faults(self, evidence: CellEvidence) -> list[str]:
        return (
            []
            if list(results_in(evidence)) == list(self.plan.analysis.hypotheses)
            else ["does not cover the obligations"]
        )

    def recompute(
        self, task: Task, evidence: CellEvidence, transcript: Transcript, audit: Recomputation
    ) -> Iterator[str]:
        yield from super().recompute(task, evidence, transcript, audit)
        terms = self.phase.read(PlannedObligations)
        yield from recheck_streams(terms, evidence, transcript.observed(StreamAnswers), audit.same_wording)

    def not_recomputed(self, replayed: bool, relearned: bool) -> list[str]:
        return [*["the system's answers (--replay)"] * (not replayed), "the latencies, which no replay can confirm"]

    def judge(self, cells: Iterable[CellEvidence], overruled: Overruled) -> Analysis:
        return analyse_obligations(self.plan, cells, overruled)

    def attachments(self, record: VerdictRecord) -> dict[str, bytes]:
        results = recorded_results(record).items()
        return {found.path(name): found.log.encode() for name, result in results for found in result.counterexamples}
