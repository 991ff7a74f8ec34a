"""Play a cell's streams. No process sees both events and queries, and between them the referee holds the state."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy

from troth.phases.stream import lesions
from troth.phases.stream.lesions import States, grafted, rows_of
from troth.phases.stream.rows import Events, streams_of
from troth.phases.stream.spec import Lesion, StreamSettings
from troth.records.observations import Carried
from troth.runners.workers.pool import CellError, WorkerOutput, tensors_in
from troth.runners.workers.subject import SUBJECT_FILE
from troth.runners.workers.wire import Job, Reply
from troth.tables.dataset import DataSet

Objects = Callable[[Carried], bool]
"""Whether a guard objects to what has been carried so far."""
Work = Callable[[Job, bytes, bytes], WorkerOutput]
"""Has a new worker do a job, given a learned state and carried ones."""


class Carrier(NamedTuple):
    """The subject as one condition: the job that its workers' jobs are made from, and its learned state."""

    job: Job
    state: bytes


@dataclass(frozen=True, kw_only=True)
class StreamedCell(WorkerOutput):
    """Its reply has the intact answers, in the data's secret order. It has none if a guard objected."""

    carried: Carried
    lesioned: dict[str, list[Any]] = field(default_factory=dict)


class _Held(NamedTuple):
    states: States
    counts: States
    """What the subject has counted along each stream."""

    def rows(self, rows: Sequence[int]) -> _Held:
        return _Held(rows_of(self.states, rows), rows_of(self.counts, rows))


class _OverBudgetError(Exception):
    pass


def play(
    phase: StreamSettings, data: DataSet, objects: Objects, call: Work, subject: Carrier, control: Carrier | None
) -> StreamedCell:
    player = _Player(phase, data, objects, call, subject)
    try:
        intact = player.carry_all()
        returned = player.with_counts(player.answer(rows_of(intact.states, player.streams.of_row)), intact)
        log, printed = list(player.log), player.printed
        donor = _Player(phase, data, None, call, control) if control else None
        lesioned = dict(player.lesioned_answers(intact.states, donor))
    except _OverBudgetError:
        return StreamedCell(Reply(), b"", player.printed, player.seconds, carried=player.seen)
    reply, seconds = returned.reply.model_copy(update={"log": log}), player.seconds + (donor.seconds if donor else 0)
    return StreamedCell(reply, b"", printed, seconds, carried=player.seen, lesioned=lesioned)


class _Player:
    def __init__(
        self, phase: StreamSettings, data: DataSet, objects: Objects | None, call: Work, carrier: Carrier
    ) -> None:
        self.phase, self.data, self.objects, self.call, self.carrier = phase, data, objects, call, carrier
        self.cell, self.streams = carrier.job.cell, streams_of(data)
        self.seen = Carried()
        self.log: list[dict[str, float | str | None]] = []
        self.printed, self.seconds = "", 0.0
        self._turns = 0
        self._torch_tensors: tuple[str, ...] = ()

    def _work(self, kind: Literal["blank", "carry", "answer"], items: list[Any], states: States) -> WorkerOutput:
        update = {"kind": kind, "function": f"{SUBJECT_FILE}:{kind}", "carried_torch": self._torch_tensors}
        self._turns += kind == "carry"
        carried = safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in states.items()})
        returned = self.call(
            self.carrier.job.model_copy(update=update | {"items": items, "turn": self._turns * (kind == "carry")}),
            self.carrier.state,
            carried,
        )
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
            going = [row for row, row_events in enumerate(events) if len(row_events) > start]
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

    def answer(self, by_row: States) -> WorkerOutput:
        order = self.data.secret_order
        return self._work("answer", [self.data.rows[row]["input"]["query"] for row in order], rows_of(by_row, order))

    def with_counts(self, returned: WorkerOutput, held: _Held) -> WorkerOutput:
        if not held.counts:
            return returned
        counts = held.rows([self.streams.of_row[row] for row in self.data.secret_order]).counts
        totals = [
            {name: value if np.isfinite(value) else None for name, value in zip(counts, row_counts, strict=True)}
            for row_counts in zip(*(values.tolist() for values in counts.values()), strict=True)
        ]
        numbers = [
            reported | counted for reported, counted in zip(returned.reply.numbers or totals, totals, strict=False)
        ]
        return replace(returned, reply=returned.reply.model_copy(update={"numbers": numbers}))

    def lesioned_answers(self, intact: States, control: _Player | None) -> Iterator[tuple[str, list[Any]]]:
        if (plan := self.phase.lesions) is None:
            return
        if fault := lesions.channel_fault(plan.channels, list(intact)):
            raise CellError(self.cell, fault)
        of_row, by_row = self.streams.of_row, rows_of(intact, self.streams.of_row)
        peers = self.streams.peers(self.data, plan.within)
        donors = {
            "zero": lesions.zeros(intact),
            "mean": lesions.means(intact, peers),
            "resample": rows_of(intact, lesions.strangers(of_row, peers, self._chance("resample"))),
        }
        if plan.matched:
            donors["swap"] = rows_of(intact, lesions.partners(of_row, self.streams.peers(self.data, [plan.matched])))
        if control:
            donors["replace"] = rows_of(control.carry_all().states, of_row)
            if _layout(donors["replace"]) != _layout(intact):
                raise CellError(self.cell, f"the control {plan.control} does not carry tensors of the same shapes.")
        answers: dict[Lesion, list[Any]] = {}
        for column, lesion in plan.columns.items():
            if lesion not in answers:
                if lesion.method == "reset":
                    states = rows_of(self._reset_at_random(lesion.channels), of_row)
                else:
                    states = grafted(by_row, donors[lesion.method], lesion.channels)
                answers[lesion] = self.answer(states).reply.answers
            yield column, answers[lesion]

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
