"""Hold the evidence of a stream phase to its transcript, lesions included."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

from troth.auditors.scorers.base import Scoring
from troth.auditors.tasks import Task
from troth.phases.probe.audit import ProbeAuditor
from troth.phases.stream.spec import Lesioned, StreamSettings
from troth.records.evidence import CellEvidence, Transcript
from troth.records.observations import Carried
from troth.records.plan import SCORE
from troth.tables.dataset import DataSet
lazy from troth.auditors.recompute import Recomputation


class StreamAuditor(ProbeAuditor):
    @cached_property
    def _lesions(self) -> list[str]:
        return self.phase.read(StreamSettings).lesion_columns

    def shape_faults(self, evidence: CellEvidence) -> list[str]:
        return [] if evidence.observed(Carried) else ["does not say what its streams carried"]

    def scorings(self, task: Task, transcript: Transcript, data: Mapping[str, DataSet]) -> dict[str, Scoring]:
        scorings = super().scorings(task, transcript, data)
        return scorings | {
            name: scorings[SCORE]._replace(answers=given) for name, given in _lesioned(transcript).items()
        }

    def recompute(
        self, task: Task, evidence: CellEvidence, transcript: Transcript, audit: Recomputation
    ) -> Iterator[str]:
        yield from super().recompute(task, evidence, transcript, audit)
        covered = {name: len(answers) for name, answers in _lesioned(transcript).items()}
        if evidence.answers is not None and covered != dict.fromkeys(self._lesions, len(transcript.ids)):
            yield "its transcript does not hold the answers under each lesion."

    def outputs_digest(self, evidence: CellEvidence) -> Hashable:
        return evidence.answers, *(tuple(evidence.columns[name]) for name in self._lesions)


def _lesioned(transcript: Transcript) -> dict[str, list[Any]]:
    return lesioned.answers if (lesioned := transcript.observed(Lesioned)) else {}
