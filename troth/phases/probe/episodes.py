"""Test a reset from outside: a new worker gets the last episodes again, in another order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from troth.records.watched_modules import Repeat, repeated
from troth.runners.workers.pool import CellError, WorkerOutput
from troth.runners.workers.wire import Job


def probe_in_episodes(job: Job, size: int, order: Sequence[int], call: Callable[[Job], WorkerOutput]) -> WorkerOutput:
    """`order` has the row of each of the job's items."""
    rows = [order[start : start + size] for start in range(0, len(order), size)]
    first = call(job.model_copy(update={"episode_size": size, "episodes": tuple(range(len(rows)))}))
    if first.reply.module is None or not (numbers := repeated(len(rows))):
        return first
    # One episode runs twice, so that none of those compared is the one that sets the subject up.
    second = call(job.model_copy(update={"episode_size": size, "episodes": (numbers[0], *numbers)}))
    asked, answers = [row for number in numbers for row in rows[number]], second.reply.answers[len(rows[-1]) :]
    if len(answers) != len(asked) or second.reply.module is None:
        raise CellError(job.cell, "it did not return one result for each input that it was given again.")
    module = first.reply.module.model_copy(update={"moved_again": second.reply.module.moved})
    return replace(
        first,
        reply=first.reply.model_copy(update={"module": module}),
        seconds=first.seconds + second.seconds,
        repeats=tuple(Repeat(row=row, answer=answer) for row, answer in zip(asked, answers, strict=True)),
    )
