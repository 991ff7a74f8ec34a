"""Stand in for the referee: admit workers as they join, hand each cell to one, and hand it on if that one is lost."""

import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from pathlib import Path

from troth.auditors.tasks import Task
from troth.errors import Finding, TrothError, UsageError, WorkerError, counted
from troth.records.entries import Machine
from troth.records.plan import Cell, PhasePlan
from troth.runners.executors.base import CellResult, Executor, ExecutorOptions, RunInputs
from troth.runners.executors.dask.link import Awaited, Link, WorkerConnection, timeout
from troth.runners.executors.dask.messages import CellRequest, Delivery, Invitation
from troth.runners.executors.dask.vetting import Vetting

_LOOK_SECONDS = 0.25
_SECONDS_WITHOUT_WORKERS = 60
_MOST_LOSSES = 3


class DaskExecutor(Executor):
    def __init__(self, inputs: RunInputs, options: ExecutorOptions) -> None:
        assert options.history
        self.history, self.plan, self.jobs, self.progress = options.history, inputs.plan, options.jobs, options.progress
        pins, progress, cluster = inputs.pins, options.progress, options.address
        needed = [*pins.files.values(), *(folder.listing for folder in pins.folders.values())]
        evidence, private = {name: inputs.fetch(name) for name in needed}, tuple(map(Path.resolve, options.private))
        self._invitation = Invitation(self.plan, pins, inputs.code, inputs.study.resolve(), evidence, private)
        self._vetting = Vetting(self.history)
        self._seats: dict[str, WorkerConnection] = {}
        self._joining: dict[Awaited, WorkerConnection] = {}
        self._running: dict[Awaited, tuple[WorkerConnection, Task]] = {}
        self._refused: dict[str, TrothError] = {}
        self._waiting = deque[Task]()
        self._losses = Counter[Cell | None]()
        self._looked, self._empty_since = 0.0, time.monotonic()
        progress("Connecting to the cluster")
        self._link = Link(cluster)
        if not self._link.address.startswith(("tls:", "wss:", "inproc:")):
            progress(f"{self._link.address} has no TLS: whoever can reach it can run code, and read what is sent.")

    @classmethod
    def refuse_unfit(cls, phases: Sequence[PhasePlan]) -> None:
        """Confinement limits ports and not hosts, and any port may be the scheduler's or a worker's."""
        for phase in (phase for phase in phases if "network" in phase.allow):
            message = (
                f"the phase {phase.name} has the network, through which it could reach the cluster. Run it locally."
            )
            raise UsageError(Finding("cluster", message, "--cluster"))

    def close(self) -> None:
        for seat in list(self._seats.values()):
            self._leave(seat)
        self._link.close()

    def start(self) -> Machine:
        """The first worker to be admitted. Each result names its own."""
        while not (machine := next((seat.machine for seat in self._seats.values() if seat.machine), None)):
            self._wait()
        return machine

    def run(self, tasks: Sequence[Task]) -> Generator[CellResult, None, None]:
        """Results as cells finish. Closing the iterator, or a cell's crash, kills the cells that are left."""
        self._waiting = deque(tasks)
        try:
            while self._waiting or self._running:
                self._hand_out()
                self._wait()
                # What has succeeded is kept before a crash beside it ends the run.
                for awaited in sorted(filter(Awaited.done, self._running), key=lambda own: bool(own.result()[0].fault)):
                    if awaited in self._running and (result := self._take(awaited)):
                        yield result
        finally:
            for seat in {seat for seat, _ in self._running.values()}:
                self._leave(seat)

    def _hand_out(self) -> None:
        busy = Counter(seat for seat, _ in self._running.values())
        while self._waiting and len(self._running) != self.jobs:
            if not (free := [seat for seat in self._seats.values() if busy[seat] < self._places(seat)]):
                return
            seat, task = min(free, key=busy.__getitem__), self._waiting.popleft()
            busy[seat] += 1
            for name in set(self.plan.open_data(task.cell.phase)) - seat.delivered:
                seat.send(Delivery(name, self.history.data[name]), lasts=True)
                seat.delivered.add(name)
            files = [own.state.file for own in (task.learned, task.donor, task.control) if own and own.state]
            self._running[seat.send(CellRequest(task, {file: self.history.fetch(file) for file in files}))] = seat, task

    def _places(self, seat: WorkerConnection) -> int:
        return max(1, seat.threads // self.plan.limits.threads) if seat.machine else 0

    def _take(self, awaited: Awaited) -> CellResult | None:
        (seat, task), (reply, state) = self._running[awaited], awaited.result()
        if reply.fault:
            raise reply.fault.error(seat.worker, task.cell)
        if not (reply.machine and (own := reply.finished)):
            self._lose(seat)
            return None
        del self._running[awaited]
        result = CellResult(task, own.evidence, own.transcript, state, own.printed, own.seconds, reply.machine)
        self._vetting.require_sound(result, seat.worker)
        return result

    def _wait(self) -> None:
        """Until something may have happened."""
        if time.monotonic() - self._looked >= _LOOK_SECONDS:
            self._look()
        if awaited := [*self._joining, *self._running]:
            wait(awaited, _LOOK_SECONDS, FIRST_COMPLETED)
        elif not self._seats:
            time.sleep(_LOOK_SECONDS)
        for joined in [own for own in self._joining if own.done()]:
            self._admit(self._joining[joined], joined)

    def _look(self) -> None:
        workers, is_first, self._looked = self._link.workers(), not self._looked, time.monotonic()
        was_seated = bool(self._seats)
        for seat in [seat for seat in self._seats.values() if seat.worker not in workers]:
            self._lose(seat)
        for worker in sorted(workers.keys() - self._seats.keys() - self._refused.keys()):
            self._seats[worker] = seat = WorkerConnection(self._link, worker, workers[worker])
            self._joining[seat.send(self._invitation, lasts=True)] = seat
        if self._seats:
            self._empty_since = self._looked
        elif workers:
            raise self._refused[min(workers)]
        else:
            self._bear_emptiness(is_new=is_first or was_seated)

    def _bear_emptiness(self, is_new: bool) -> None:
        patience = timeout("scheduler.no-workers-timeout", _SECONDS_WITHOUT_WORKERS)
        if is_new:
            self._empty_since = self._looked
            self.progress(f"The cluster has no workers. Waiting for one, for up to {patience:g} s.")
        elif self._looked - self._empty_since > patience:
            message = (
                f"the cluster had no workers for {patience:g} s.\nStart some, or wait longer: "
                "DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT=2h."
            )
            raise WorkerError(Finding("cluster", message, self._link.address))

    def _admit(self, seat: WorkerConnection, joined: Awaited) -> None:
        reply, _ = joined.result()
        if reply.fault:
            self._leave(seat)
            self._refused[seat.worker] = error = reply.fault.error(seat.worker)
            self.progress(f"Refused {error}")
        elif reply.machine:
            del self._joining[joined]
            seat.machine, self._losses[None] = reply.machine, 0
            level = "" if reply.machine.confinement.is_full else f", not fully confined: {reply.machine.confinement}"
            self.progress(f"The worker {seat.worker} joined, with {counted(seat.threads, 'thread')}{level}")
        else:
            self._lose(seat)

    def _lose(self, seat: WorkerConnection) -> None:
        """A cell, or a model, that takes down each worker in turn must not be tried for ever."""
        tasks = [task for own, task in self._running.values() if own is seat]
        self._leave(seat)
        self._waiting.extendleft(reversed(tasks))
        self.progress(f"Lost the worker {seat.worker}." + "".join(f" {task.cell} will run again." for task in tasks))
        is_hopeless = not any(other.machine for other in self._seats.values()) and not seat.machine
        for cell in [None] if is_hopeless else [task.cell for task in tasks]:
            self._losses[cell] += 1
            if self._losses[cell] >= _MOST_LOSSES:
                what = f"ran {cell}" if cell else "started"
                message = f"{_MOST_LOSSES} workers were lost as they {what}. They may need more memory or time."
                raise WorkerError(Finding("cluster", message, self._link.address))

    def _leave(self, seat: WorkerConnection) -> None:
        seat.leave()
        del self._seats[seat.worker]
        self._joining = {awaited: own for awaited, own in self._joining.items() if own is not seat}
        self._running = {awaited: own for awaited, own in self._running.items() if own[0] is not seat}
