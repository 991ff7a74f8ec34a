"""Give the subject the inputs, have the model answer if there is one, and score."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from troth.auditors.guards.base import GuardContext
from troth.auditors.guards.frozen_model import FrozenModel
from troth.auditors.history import scored_data
from troth.auditors.phase import auditor_of
from troth.auditors.tasks import Task
from troth.phases.command.run import CodeRunner
from troth.phases.probe.asking import as_asked, ask_model
from troth.phases.probe.audit import answers_digest
from troth.phases.probe.classes import predicted_classes
from troth.phases.probe.episodes import probe_in_episodes
from troth.phases.probe.spec import ABSTAINED, CONFIDENCE, ProbeSettings
from troth.records.calls import Call
from troth.records.cells import Cell
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import CUT, PREDICTED, SCORE
from troth.records.tensors import Tensor
from troth.records.watched_modules import Repeat, Repeats
from troth.runners.backends.base import ContextError, Request
from troth.runners.executors.base import CellResult
from troth.runners.replies import declared_columns, in_file_order, recordable_answer
from troth.runners.workers.pool import CellError, WorkerOutput, tensors_in
from troth.runners.workers.wire import Job, Script
from troth.tables.dataset import DataSet
lazy from troth.runners.referee import Referee

_VALUES_COMPARED = 257


def _summary(bank: Tensor) -> list[float]:
    """Enough of a latent bank to tell it from another."""
    values = np.nan_to_num(bank.values.astype(np.float64)).ravel()
    return list(values[:: 1 + values.size // _VALUES_COMPARED].tolist())


class ProbeRunner(CodeRunner):
    function = "probe"

    @cached_property
    def settings(self) -> ProbeSettings:
        return self.phase.read(ProbeSettings)

    def order(self, referee: Referee) -> list[int]:
        """The order in which a cell gets the rows."""
        data = scored_data(self.plan, self.phase, referee.data)
        return data.secret_order if self.plan.is_sealed(self.phase) else list(range(len(data.rows)))

    def items(self, task: Task, referee: Referee) -> list[Any]:
        rows = scored_data(self.plan, self.phase, referee.data).rows
        return [rows[index]["input"] for index in self.order(referee)]

    def script(self, referee: Referee) -> Script:
        return (
            super()
            .script(referee)
            .model_copy(update={"answer": self.settings.answer, "numbers": self.settings.numbers})
        )

    def work(self, job: Job, state: bytes, referee: Referee) -> WorkerOutput:
        frozen = (guard for guard in referee.guards.values() if isinstance(guard, FrozenModel))
        allowance = next((guard.allowance(self.plan, job.cell.condition) for guard in frozen), None)
        if allowance and allowance.reset_every:
            return probe_in_episodes(
                job, allowance.reset_every, self.order(referee), partial(referee.work, state=state)
            )
        return referee.work(job, state)

    def record(self, result: CellResult, output: WorkerOutput, referee: Referee) -> CellResult:
        task, cell, reply = result.task, result.task.cell, output.reply
        data, order = scored_data(self.plan, self.phase, referee.data), self.order(referee)
        evidence, transcript = result.evidence, result.transcript.adding(ids=data.ids)
        numbers = in_file_order(cell, reply.numbers, order) if reply.numbers else []
        columns = declared_columns(cell, self.settings.numbers, numbers, len(order))
        if (model := referee.model) is None:
            answers = self.answers(cell, reply.answers, referee)
        else:
            requests = self._requests(task, output, referee)
            context = GuardContext(self.plan, evidence, transcript, referee.data)
            sent = model.prepare(
                as_asked(model, requests, self.settings.choices),
                [text for guard in referee.guards.values() for text in guard.sought_texts(context)],
            )
            calls = [Call(item=item, request=request) for item, request in enumerate(sent)]
            transcript = transcript.adding(calls=calls, frame=model.frame)
            if (evidence := referee.checked(task, evidence, transcript, "before_call")).violations:
                return replace(result, evidence=evidence, transcript=transcript)  # it never reaches the model
            try:
                responses, answers, measured = ask_model(model, requests, self.settings.choices, data.rows)
            except ContextError as error:
                # The subject chooses a prompt's length, which could spell out sealed text. So that is a detail.
                summary = f"the prompt for {data.where(error.index)} and its answer do not fit the model's context."
                raise CellError(cell, summary, str(error), "context") from None
            if self.plan.counts_cuts(self.phase):
                columns[CUT] = [float(response.cut) for response in responses]
            columns |= measured | {ABSTAINED: [float(request.abstained) for request in sent]}
            answered = (
                call.model_copy(update={"response": response}) for call, response in zip(calls, responses, strict=True)
            )
            transcript = transcript.adding(calls=list(answered))
        again = tuple(
            Repeat(row=repeat.row, answer=recordable_answer(cell, repeat.answer)) for repeat in output.repeats
        )
        transcript = transcript.adding(Repeats(answers=again) if again else None, answers=answers)
        scorings = auditor_of(self.plan, self.phase).scorings(task, transcript, referee.data)
        columns |= {name: referee.score(cell, scoring) for name, scoring in scorings.items()}
        if PREDICTED in self.phase.columns:
            whole = referee.data[self.settings.probe]
            columns[PREDICTED] = predicted_classes(self.plan, whole, data.rows, answers, columns[SCORE])
        evidence = evidence.adding(columns=columns, answers=answers_digest(answers, data))
        return replace(result, evidence=evidence, transcript=transcript)

    def answers(self, cell: Cell, given: list[Any], referee: Referee) -> list[Any]:
        return [recordable_answer(cell, answer) for answer in in_file_order(cell, given, self.order(referee))]

    def _requests(self, task: Task, output: WorkerOutput, referee: Referee) -> list[Request]:
        cell, banks = task.cell, tensors_in(task.cell, output.tensors)
        has_adapter = task.state and self.plan.has_adapter(cell.condition)
        adapter = tensors_in(cell, self.given_state(task, referee)[0]) if has_adapter else {}
        asks = in_file_order(cell, output.reply.asks, self.order(referee))
        return [Request(ask.prompt, ask.prefill, banks.get(ask.latent or ""), adapter) for ask in asks]

    def replies(self, task: Task, referee: Referee) -> list[dict[str, Any]]:
        output = self.call(task, referee).output
        latents = tensors_in(task.cell, output.tensors) if output.reply.asks else {}
        banks = {name: _summary(bank) for name, bank in latents.items()}
        given = [{"answer": answer} for answer in output.reply.answers] or [
            {"prompt": [ask.prompt, ask.prefill], "latent": banks.get(ask.latent or "")} for ask in output.reply.asks
        ]
        numbers = output.reply.numbers or [{}] * len(given)
        return [
            reply | {f"number {n}": v for n, v in named.items()} for reply, named in zip(given, numbers, strict=False)
        ]

    def outputs(self, evidence: CellEvidence, transcript: Transcript, state: bytes | None) -> dict[str, dict[str, Any]]:
        fields: dict[str, list[Any]] = {"answer": transcript.answers, **evidence.columns}
        fields["prompt"] = [[c.request.prompt, c.request.prefill, c.request.latent_shape] for c in transcript.calls]
        return {
            f"item {name}": {field: values[index] for field, values in fields.items() if values}
            for index, name in enumerate(transcript.ids)
        }

    @property
    def coarse_outputs(self) -> tuple[str, ...]:
        return (CONFIDENCE,) if self.settings.choices else ()

    def stand_in(self, rows: DataSet) -> DataSet | None:
        fields = (self.settings.choices and self.settings.choices.fields) or ()
        blank = dict.fromkeys(
            ["expected", *(score.against or "expected" for score in self.plan.scores.values()), *fields], "?"
        )
        return replace(rows, rows=[blank | row for row in rows.rows])
