"""Play a cell's streams. No process sees both events and queries, and between them the referee holds the state."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy

from troth.phases.stream import lesions
from troth.phases.stream.blinding import Trial, deal
from troth.phases.stream.lesions import States, grafted, rows_of
from troth.phases.stream.rows import Events, streams_of
from troth.phases.stream.spec import BORROWING, Lesion, LesionMethod, StreamSettings
from troth.records.observations import Carried
from troth.runners.replies import in_file_order
from troth.runners.workers.pool import CellError, WorkerOutput, tensors_in
from troth.runners.workers.subject import SUBJECT_FILE
from troth.runners.workers.wire import Job, Reply
from troth.tables.dataset import DataSet

Objects = Callable[[Carried], bool]
"""Whether a guard objects to what has been carried so far."""
Work = Callable[[Job, bytes, bytes], WorkerOutput]
"""Has a new worker do a job, given a learned state and carried ones."""
Kind = Literal["blank", "carry", "answer"]


class Carrier(NamedTuple):
    """The subject as one condition: the job that its workers' jobs are made from, and its learned state."""

    job: Job
    state: bytes


@dataclass(frozen=True, kw_only=True)
class StreamedCell(WorkerOutput):
    """Its reply has the intact answers, in the data's secret order. It has none if a guard objected."""

    carried: Carried
    lesioned: dict[str, list[Any]] = field(default_factory=dict)


class Answered(NamedTuple):
    """In the data's secret order."""

    intact: Reply
    lesioned: dict[Lesion, list[Any]]
    printed: str


class _Held(NamedTuple):
    states: States
    counts: States
    """What the subject has counted along each stream."""

    def rows(self, rows: Sequence[int]) -> _Held:
        return _Held(rows_of(self.states, rows), rows_of(self.counts, rows))


class _OverBudgetError(Exception):
    pass


class Player:
    """stream/2. A row's place, its neighbours and its process's seed say nothing of its stream or its lesion."""

    def __init__(
        self, phase: StreamSettings, data: DataSet, objects: Objects | None, call: Work, carrier: Carrier
    ) -> None:
        self.phase, self.data, self.objects, self.call, self.carrier = phase, data, objects, call, carrier
        self.cell, self.streams = carrier.job.cell, streams_of(data)
        self.seen = Carried()
        self.log: list[dict[str, float | str | None]] = []
        self.printed, self.seconds = "", 0.0
        self._processes = 0
        self._torch_tensors: tuple[str, ...] = ()

    def play(self, control: Carrier | None) -> StreamedCell:
        donor = type(self)(self.phase, self.data, None, self.call, control) if control else None
        try:
            intact = self.carry_all()
            answered = self._answer_all(intact.states, donor)
        except _OverBudgetError:
            return StreamedCell(Reply(), b"", self.printed, self.seconds, carried=self.seen)
        columns = self.phase.lesions.columns if self.phase.lesions else {}
        lesioned = {column: answered.lesioned[lesion] for column, lesion in columns.items()}
        reply, seconds = self._with_counts(answered.intact, intact), self.seconds + (donor.seconds if donor else 0)
        return StreamedCell(reply, b"", answered.printed, seconds, carried=self.seen, lesioned=lesioned)

    def _turn(self, kind: Kind) -> int:
        """What the next process is seeded by. A count would tell it whether the intact streams were done."""
        return 0 if kind == "blank" else self._chance(f"turn {self._processes}").getrandbits(63)

    def _in_order[T](self, rows: list[T]) -> list[T]:
        """The order for the next process. With one order for all, a row's place would be a tag for its stream."""
        return self._chance(f"order {self._processes}").sample(rows, len(rows))

    def _work(self, kind: Kind, items: list[Any], states: States) -> WorkerOutput:
        update = {"kind": kind, "function": f"{SUBJECT_FILE}:{kind}", "carried_torch": self._torch_tensors}
        job = self.carrier.job.model_copy(update=update | {"items": items, "turn": self._turn(kind)})
        self._processes += 1
        carried = safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in states.items()})
        returned = self.call(job, self.carrier.state, carried)
        self.log += returned.reply.log
        self.printed, self.seconds = returned.printed or self.printed, self.seconds + returned.seconds
        return returned

    def _take(self, returned: WorkerOutput, count: int) -> States:
        """The states that a worker gave back, once they are measured against the budget."""
        tensors = tensors_in(self.cell, returned.tensors)
        states = {name: tensor.values for name, tensor in tensors.items()}
        for name, values in states.items():
            if values.shape[:1] != (count,):
                raise CellError(self.cell, "a carried tensor does not have one row for each stream.", name)
        self.seen = _measured(self.seen, states, count)
        if self.objects and self.objects(self.seen):
            raise _OverBudgetError
        for name in (name for name, tensor in tensors.items() if tensor.values.nbytes != len(tensor.content)):
            raise CellError(self.cell, "a carried tensor is bfloat16. Convert it to float32 or float16.", name)
        return states

    @cached_property
    def blank(self) -> States:
        """It is made before any event is seen, and fixes the names, shapes and types, so those can carry nothing."""
        returned = self._work("blank", [], {})
        self._torch_tensors = returned.reply.torch_tensors
        return self._take(returned, 1)

    def _start(self, count: int) -> _Held:
        return _Held(rows_of(self.blank, [0] * count), {})

    def _carry(self, held: _Held, events: Sequence[Events]) -> _Held:
        states = {name: values.copy() for name, values in held.states.items()}
        counts = {name: values.copy() for name, values in held.counts.items()}
        longest = max(map(len, events))
        step = self.phase.stream.every or max(longest, 1)
        for start in range(0, longest, step):
            going = self._in_order([row for row, row_events in enumerate(events) if len(row_events) > start])
            returned = self._work("carry", [events[row][start : start + step] for row in going], rows_of(states, going))
            taken = self._take(returned, len(going))
            if _layout(taken) != _layout(states):
                message = "carry must return the tensors that blank did, with their shapes and types."
                raise CellError(self.cell, message, f"blank: {_layout(states)}\ncarry: {_layout(taken)}")
            for name, values in taken.items():
                states[name][going] = values
            for name, counted in returned.reply.counts.items():
                if name not in self.phase.numbers or len(counted) != len(going):
                    raise CellError(self.cell, "run.count takes the phase's `numbers`, one for each stream.", name)
                counts.setdefault(name, np.zeros(len(events)))[going] += np.array(counted, dtype=np.float64)
        return _Held(states, counts)

    def carry_all(self) -> _Held:
        """Each trunk is carried once, and its state is forked to the branches that grow from it."""
        streams = self.streams
        at_forks = self._carry(self._start(len(streams.trunks)), streams.trunks)
        return self._carry(at_forks.rows(streams.trunk_of), streams.branches)

    def _answer_all(self, intact: States, control: Player | None) -> Answered:
        """Intact and lesioned rows are asked together, so whatever a whole batch gives away befalls both alike."""
        log, printed = list(self.log), self.printed
        of_row = self.streams.of_row
        by_row, donors = rows_of(intact, of_row), self._donors(intact, control)
        answers: dict[Lesion | None, dict[int, Any]] = {lesion: {} for lesion in (None, *donors)}
        numbers: dict[int, dict[str, float | None]] = {}
        for number, batch in enumerate(deal(self._trials(list(donors)), self._chance("deal"))):
            asked = self._in_order([(row, trial.lesion) for trial in batch for row in trial.rows])
            queries = [self.data.rows[row]["input"]["query"] for row, _ in asked]
            returned = self._work("answer", queries, lesions.mixed(by_row, donors, asked))
            if number == 0:  # one process's curve and prints, as in a phase without lesions
                log, printed = log + returned.reply.log, returned.printed or printed
            places = range(len(asked))
            given = in_file_order(self.cell, returned.reply.answers, places)
            none: list[dict[str, float | None]] = [{} for _ in places]
            reported = in_file_order(self.cell, returned.reply.numbers or none, places)
            for (row, lesion), answer, row_numbers in zip(asked, given, reported, strict=True):
                answers[lesion][row] = answer
                if lesion is None:
                    numbers[row] = row_numbers
        order = self.data.secret_order
        reply = Reply(answers=[answers[None][row] for row in order], numbers=[numbers[row] for row in order], log=log)
        return Answered(reply, {lesion: [answers[lesion][row] for row in order] for lesion in donors}, printed)

    def _trials(self, made: Sequence[Lesion]) -> list[Trial]:
        plan, of_row = self.phase.lesions, self.streams.of_row
        if plan is None:
            return [Trial(None, tuple(range(len(of_row))), ())]
        # Rows are grouped alike under every lesion, or the number of rows with one state would give a lesion away.
        lenders = {lesion.method: self._lenders(lesion.method) for lesion in made if lesion.method in BORROWING}
        groups: dict[tuple[int, ...], list[int]] = {}
        for row in self.data.secret_order:
            groups.setdefault((of_row[row], *(each[row] for each in lenders.values())), []).append(row)
        trials = []
        for lesion in (None, *made):
            sources = [of_row, lenders[lesion.method]] if lesion and lesion.method in lenders else [of_row]
            trials += [Trial(lesion, tuple(rows), tuple(each[rows[0]] for each in sources)) for rows in groups.values()]
        return trials

    def _lenders(self, method: LesionMethod) -> list[int]:
        """For each row, the stream that its channel is taken from."""
        plan, of_row = self.phase.lesions, self.streams.of_row
        assert plan
        if method == "swap":
            return lesions.partners(of_row, self.streams.peers(self.data, [str(plan.matched)]))
        return self._strangers(self.streams.peers(self.data, plan.within))

    def _strangers(self, peers: lesions.Peers) -> list[int]:
        """Each stream lends once in its group, which keeps the processes few."""
        return lesions.partners(self.streams.of_row, lesions.shuffled(peers, self._chance("resample")))

    def _donors(self, intact: States, control: Player | None) -> dict[Lesion, States]:
        """For each lesion, the tensors that it puts in place of the intact ones."""
        if (plan := self.phase.lesions) is None:
            return {}
        if fault := lesions.channel_fault(plan.channels, list(intact)):
            raise CellError(self.cell, fault)
        of_row, methods = self.streams.of_row, {lesion.method for lesion in plan.columns.values()}
        donors = {method: rows_of(intact, self._lenders(method)) for method in BORROWING if method in methods}
        donors["zero"] = rows_of(lesions.zeros(intact), [0] * len(of_row))
        donors["mean"] = lesions.means(intact, self.streams.peers(self.data, plan.within))
        if control:
            donors["replace"] = rows_of(control.carry_all().states, of_row)
            if _layout(donors["replace"]) != _layout(intact):
                raise CellError(self.cell, f"the control {plan.control} does not carry tensors of the same shapes.")
        found = {}
        for lesion in dict.fromkeys(plan.columns.values()):
            if lesion.method == "reset":  # the stream went on, so every channel can differ
                found[lesion] = rows_of(self._reset_at_random(lesion.channels), of_row)
            else:
                found[lesion] = {n: donors[lesion.method][n] for n in lesions.tensors_of(lesion.channels, intact)}
        return found

    def _with_counts(self, reply: Reply, held: _Held) -> Reply:
        if not held.counts:
            return reply
        counts = held.rows([self.streams.of_row[row] for row in self.data.secret_order]).counts
        totals = [
            {name: value if np.isfinite(value) else None for name, value in zip(counts, row_counts, strict=True)}
            for row_counts in zip(*(values.tolist() for values in counts.values()), strict=True)
        ]
        numbers = [reported | counted for reported, counted in zip(reply.numbers or totals, totals, strict=False)]
        return reply.model_copy(update={"numbers": numbers})

    def _chance(self, purpose: str) -> random.Random:
        """The same for every condition, so that their lesions pair up, and unknown to the subject."""
        return random.Random(f"{self.data.secret} {self.cell.seed} {purpose}")

    @cached_property
    def _interrupted(self) -> tuple[States, list[Events]]:
        """Each stream's state after a random number of its events, and the events that are left."""
        chance, whole = self._chance("reset"), list(self.streams.whole)
        cuts = [(events, chance.randint(1, len(events))) for events in whole]
        before = self._carry(self._start(len(whole)), [events[:cut] for events, cut in cuts])
        return before.states, [events[cut:] for events, cut in cuts]

    def _reset_at_random(self, channels: Sequence[str]) -> States:
        states, rest = self._interrupted
        return self._carry(_Held(grafted(states, self.blank, channels), {}), rest).states


def _layout(states: States) -> dict[str, str]:
    return {name: f"{values.dtype}{list(values.shape[1:])}" for name, values in states.items()}


def _measured(seen: Carried, states: States, count: int) -> Carried:
    filled = [values for values in states.values() if values.size]
    ends = [*(seen.values or ())] if seen.numbers else []
    is_whole = (seen.values or not seen.numbers) and all(map(_is_whole, filled))
    ends += [int(end) for values in filled if is_whole for end in (values.min(), values.max())]
    return Carried(
        held=seen.held + count,
        numbers=max(seen.numbers, sum(values.size for values in filled) // count),
        bytes=max(seen.bytes, sum(values.nbytes for values in filled) // count),
        values=(min(ends), max(ends)) if is_whole and ends else None,
    )


def _is_whole(values: np.ndarray) -> bool:
    """The sign of a floating zero would be one more bit."""
    if values.dtype.kind != "f":
        return True
    return bool((np.isfinite(values) & (values == values.round()) & (np.signbit(values) == (values < 0))).all())
