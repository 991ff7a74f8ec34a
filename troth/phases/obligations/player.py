"""The referee's side of a cell of streams: play them, judge the answers, and shrink what fails."""

from collections.abc import Callable, Sequence

from pydantic import TypeAdapter, ValidationError

from troth.phases.obligations.evidence import ObligationResults, StreamAnswers, Timed
from troth.phases.obligations.model_system import ModelSystem
from troth.phases.obligations.spec import ObligationTerms
from troth.phases.obligations.trials.cells import cut_by_obligation, streams_digest, tested_from
from troth.phases.obligations.trials.streams import generate_streams, questions_in
from troth.phases.obligations.trials.trial import MOST_TRIALS, Rows, assess, collect, smallest_failure
from troth.records.cells import Cell
from troth.runners.backends.base import Model
from troth.runners.replies import recordable_answer
from troth.runners.workers.pool import CellError, WorkerOutput
from troth.runners.workers.subject import SUBJECT_FILE
from troth.runners.workers.wire import Job
from troth.systems.driving import play_to

PLAY_STREAMS = "troth.phases.obligations.worker:play_streams"

_MOST_TRIALS_OF_A_MODEL = 40
_TIMED: TypeAdapter[Timed] = TypeAdapter(Timed)


class Player:
    def __init__(
        self,
        terms: ObligationTerms,
        cell: Cell,
        model: Model | None,
        call: Callable[[Job], WorkerOutput],
    ) -> None:
        self.terms, self.cell, self.model = terms, cell, model
        self._call = call
        self.printed = ""
        self._cut: list[int] = []
        """For each stream that the model was given, in order, how many of its replies were cut off."""

    def test(self, answers_only: bool) -> tuple[ObligationResults, StreamAnswers]:
        """With `answers_only`, nothing is played twice, so latencies mean little and no failure is shrunk."""
        streams = generate_streams(self.terms, self.cell.seed)
        replies = self.play([s.rows for s in streams]) if answers_only else collect(self.terms, streams, self.play)
        most_trials = _MOST_TRIALS_OF_A_MODEL if self.model else MOST_TRIALS
        results = {}
        for name, assessment in assess(self.terms, streams, replies).items():
            failures = [
                smallest_failure(self.terms, streams[index], replies[index], code, self.play, most_trials)
                for code, index in assessment.witnesses.items()
                if not answers_only
            ]
            results[name] = tested_from(assessment, failures)
        # The first play gives the answers that count.
        played = StreamAnswers(streams=streams_digest(streams), replies=replies, cut=self._cut[: len(streams)])
        return ObligationResults(results=results, cut=cut_by_obligation(streams, played)), played

    def play(self, batch: Sequence[Rows]) -> Timed:
        try:
            replies = _TIMED.validate_python(
                self._by_model(self.model, batch) if self.model else self._by_worker(batch)
            )
        except ValidationError as error:
            raise CellError(self.cell, "what it returned cannot be read.", error.errors()[0]["msg"]) from None
        if list(map(len, replies)) != list(map(questions_in, batch)):
            raise CellError(self.cell, "it did not return one answer for each question.")
        return [
            [(recordable_answer(self.cell, value), latency) for value, latency in stream_replies]
            for stream_replies in replies
        ]

    def _by_worker(self, batch: Sequence[Rows]) -> object:
        """The worker gets events and questions, and neither the attacks' names nor any right answer."""
        obligations = self.terms.plain_obligations()
        returned = self._call(
            Job(
                kind="streams",
                handler=PLAY_STREAMS,
                cell=self.cell,
                function=SUBJECT_FILE,
                items=batch,
                params=obligations,
            )
        )
        self.printed = self.printed or returned.printed
        return returned.reply.answers

    def _by_model(self, model: Model, batch: Sequence[Rows]) -> object:
        systems = [ModelSystem(model, self.terms) for _ in batch]
        replies = list(map(play_to, systems, batch, strict=False))
        self._cut += [system.cut for system in systems]
        return replies
