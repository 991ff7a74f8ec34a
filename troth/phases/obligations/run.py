"""Test a system on one seed's streams."""

from collections.abc import Iterable
from typing import Any

from troth.auditors.tasks import Task
from troth.errors import Finding, counted
from troth.phases.obligations.evidence import ObligationResult, ObligationResults, StreamAnswers, results_in
from troth.phases.obligations.player import PLAY_STREAMS, Player
from troth.phases.obligations.spec import PlannedObligations
from troth.phases.obligations.verdicts import columns_of, cut_answers, pooled, reason_for
from troth.records.evidence import CellEvidence, Transcript
from troth.runners.executors.base import CellResult
from troth.runners.phase import PhaseRunner, Rehearsed
lazy from troth.runners.referee import Referee

_MOST_ROWS_SHOWN = 12


class ObligationsRunner(PhaseRunner):
    @property
    def handler(self) -> str:
        return PLAY_STREAMS

    def call(self, task: Task, referee: Referee) -> None:
        """Answers are timed, so all the work is left to `judge`, which runs for one cell at a time."""

    def judge(self, task: Task, called: None, referee: Referee) -> CellResult:
        player = Player(self.phase.read(PlannedObligations), task.cell, referee.model, referee.work)
        results, answers = player.test(answers_only=referee.inputs.purpose == "replay")
        evidence = CellEvidence(cell=task.cell, cache_key=task.cache_key, columns=columns_of(results.results))
        return CellResult(
            task,
            evidence.adding(results),
            Transcript().adding(answers),
            None,
            player.printed,
        )

    def outputs(self, evidence: CellEvidence, transcript: Transcript, state: bytes | None) -> dict[str, dict[str, Any]]:
        """The counts show an answer that was nudged across a tolerance finer than the replay's."""
        answers = transcript.observed(StreamAnswers)
        outputs = {
            f"question {question} of stream {stream}": {"answer": value}
            for stream, replies in enumerate(answers.replies if answers else (), 1)
            for question, (value, _) in enumerate(replies, 1)
        }
        return outputs | {
            name: {"count of wrong answers": result.total.wrong} for name, result in results_in(evidence).items()
        }

    def confirmed(self, recorded: CellEvidence, replayed: CellEvidence) -> CellEvidence:
        """The replay's answers with the record's latencies, which no other machine can confirm."""
        late = {name: result.total.late for name, result in results_in(recorded).items()}
        totals = {
            name: result.total.model_copy(update={"late": late[name]}) for name, result in results_in(replayed).items()
        }
        results = {name: ObligationResult(by_attack={"all": total}, by_delay={}) for name, total in totals.items()}
        return replayed.adding(ObligationResults(results=results), columns=columns_of(results))

    def rehearsed(self, cells: Iterable[CellEvidence]) -> Rehearsed:
        results, cuts = pooled(cells := list(cells)), cut_answers(cells)
        findings = tuple(
            Finding(found.field, f"{found.message}\n{_last_rows(found.log)}", f"obligations.{name}")
            for name, result in results.items()
            for found in result.counterexamples
        )
        return Rehearsed(
            f"The rehearsal broke {'an' if findings else 'no'} obligation. It gives no verdict.",
            findings,
            notes=(
                *(f"{name}: {reason_for(result)}" for name, result in results.items()),
                *(f"{name}: the model was cut off in {counted(cut, 'answer')}." for name, cut in (+cuts).items()),
            ),
            details={"checked": {name: result.total.checked for name, result in results.items()}},
        )


def _last_rows(log: str) -> str:
    rows = log.splitlines()
    hidden = len(rows) - _MOST_ROWS_SHOWN
    return "\n".join([f"({counted(hidden, 'earlier row')})"] * (hidden > 0) + rows[-_MOST_ROWS_SHOWN:])
