"""Hold a probe's evidence to its transcript."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from troth.auditors.history import scored_data
from troth.auditors.phase import PhaseAuditor
from troth.auditors.scorers.base import Scoring
from troth.auditors.tasks import Task
from troth.records.canonical import sha256
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import AS_TAUGHT, CUT, PREDICTED, SCORE
from troth.tables.dataset import DataSet
lazy from troth.auditors.recompute import Recomputation
lazy from troth.auditors.teaching import as_taught
lazy from troth.phases.probe.choices import recheck_choices
lazy from troth.phases.probe.classes import predicted_classes
lazy from troth.phases.probe.spec import ABSTAINED, ProbeSettings


def answers_digest(answers: Sequence[Any], data: DataSet) -> str:
    return sha256(json.dumps([data.secret, answers]).encode())


class ProbeAuditor(PhaseAuditor):
    def scorings(self, task: Task, transcript: Transcript, data: Mapping[str, DataSet]) -> dict[str, Scoring]:
        rows, peers = scored_data(self.plan, self.phase, data).rows, []
        if self.phase.part:
            here = set(map(id, rows))
            peers = [row for row in data[str(self.phase.data)].rows if id(row) not in here]
        scorings = {name: Scoring(name, rows, transcript.answers, peers) for name in self.plan.scores}
        if AS_TAUGHT in self.phase.columns:
            taught, others = (as_taught(self.plan, task.teacher, some, data) for some in (rows, peers))
            scorings[AS_TAUGHT] = Scoring(SCORE, taught, transcript.answers, others)
        return scorings

    def recompute(
        self, task: Task, evidence: CellEvidence, transcript: Transcript, audit: Recomputation
    ) -> Iterator[str]:
        data, calls = scored_data(self.plan, self.phase, audit.data), transcript.calls
        called = [(index, 0, 0, "subject") for index in range(len(data.rows))] if self.plan.model else []
        if transcript.ids != data.ids or [(call.item, call.sample, call.turn, call.role) for call in calls] != called:
            yield f"its transcript does not cover the items of {data.file}."
        is_adapted = self.plan.has_adapter(task.cell.condition) and bool(task.state and task.state.digests)
        if any(call.request.adapted != is_adapted for call in calls):
            yield "its transcript is wrong about whether the model wore an adapter."
        if evidence.answers is None:
            return
        if len(transcript.answers) != len(data.rows) or answers_digest(transcript.answers, data) != evidence.answers:
            yield "its transcript does not hold the recorded answers."
        if len(evidence.columns[SCORE]) != len(data.rows):
            yield f"its scores do not cover its items of {data.file}."
        if PREDICTED in self.phase.columns:
            whole, scores = audit.data[str(self.phase.data)], evidence.columns[SCORE]
            classes = predicted_classes(self.plan, whole, data.rows, transcript.answers, scores)
            yield from audit.compare(evidence, PREDICTED, classes)
        if calls:
            yield from self._responses(evidence, transcript, data, audit)

    def _responses(
        self, evidence: CellEvidence, transcript: Transcript, data: DataSet, audit: Recomputation
    ) -> Iterator[str]:
        if choices := self.phase.read(ProbeSettings).choices:
            yield from recheck_choices(choices, data, evidence, transcript)
        elif [call.response and call.response.text for call in transcript.calls] != transcript.answers:
            yield "its answers are not the model's responses."
        if self.plan.counts_cuts(self.phase):
            cut = [float(bool(call.response and call.response.cut)) for call in transcript.calls]
            yield from audit.compare(evidence, CUT, cut)
        if ABSTAINED in self.phase.columns:
            yield from audit.compare(evidence, ABSTAINED, [float(call.request.abstained) for call in transcript.calls])

    def not_recomputed(self, replayed: bool, relearned: bool) -> list[str]:
        if replayed:
            return []
        skipped = [*super().not_recomputed(replayed, relearned)]
        skipped += ["the PI's scorer (--replay)"] * any(score.function for score in self.plan.scores.values())
        has_latents = self.plan.model is not None and "latents" in self.plan.model.capabilities
        return skipped + ["token ids, features and embeddings in states and latents (--replay)"] * has_latents
