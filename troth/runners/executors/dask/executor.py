"""Stand in for the referee: admit workers as they join, hand each cell to one, and hand it on if that one is lost."""

import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from pathlib import Path

from troth.auditors.tasks import Task
from troth.errors import Finding, TrothError, UsageError, WorkerError, counted
from troth.records.cells import Cell
from troth.records.entries import Machine
from troth.records.plan import PhasePlan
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
        self._invitation = Invitation(
            self.plan, pins, inputs.code, inputs.frozen_code, inputs.study.resolve(), evidence, private
        )
        self._vetting = Vetting(self.history)
        self._remotes: dict[str, WorkerConnection] = {}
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
        for remote in list(self._remotes.values()):
            self._leave(remote)
        self._link.close()

    def start(self) -> Machine:
        """The first worker to be admitted. Each result names its own."""
        while not (machine := next((remote.machine for remote in self._remotes.values() if remote.machine), None)):
            self._wait()
        return machine

    def run(self, tasks: Sequence[Task]) -> Generator[CellResult]:
        """Results as cells finish. Closing the iterator, or a cell's crash, kills the cells that are left."""
        self._waiting = deque(tasks)
        try:
            while self._waiting or self._running:
                self._hand_out()
                self._wait()
                # What has succeeded is kept before a crash beside it ends the run.
                for awaited in sorted(
                    filter(Awaited.done, self._running), key=lambda done: bool(done.result()[0].fault)
                ):
                    if awaited in self._running and (result := self._take(awaited)):
                        yield result
        finally:
            for remote in {remote for remote, _ in self._running.values()}:
                self._leave(remote)

    def _hand_out(self) -> None:
        busy = Counter(remote for remote, _ in self._running.values())
        while self._waiting and len(self._running) != self.jobs:
            if not (free := [remote for remote in self._remotes.values() if busy[remote] < self._slots(remote)]):
                return
            remote, task = min(free, key=busy.__getitem__), self._waiting.popleft()
            busy[remote] += 1
            for name in set(self.plan.open_data(task.cell.phase)) - remote.delivered:
                remote.send(Delivery(name, self.history.data[name]), lasts=True)
                remote.delivered.add(name)
            sources = filter(None, (task.learned, task.donor, task.control))
            states = {source.state.file: self.history.fetch(source.state.file) for source in sources if source.state}
            self._running[remote.send(CellRequest(task, states))] = remote, task

    def _slots(self, remote: WorkerConnection) -> int:
        return max(1, remote.threads // self.plan.limits.threads) if remote.machine else 0

    def _take(self, awaited: Awaited) -> CellResult | None:
        (remote, task), (reply, state) = self._running[awaited], awaited.result()
        if reply.fault:
            raise reply.fault.error(remote.worker, task.cell)
        if not (reply.machine and (finished := reply.finished)):
            self._lose(remote)
            return None
        del self._running[awaited]
        result = CellResult(
            task, finished.evidence, finished.transcript, state, finished.printed, finished.seconds, reply.machine
        )
        self._vetting.require_sound(result, remote.worker)
        return result

    def _wait(self) -> None:
        """Until something may have happened."""
        if time.monotonic() - self._looked >= _LOOK_SECONDS:
            self._look()
        if awaited := [*self._joining, *self._running]:
            wait(awaited, _LOOK_SECONDS, FIRST_COMPLETED)
        elif not self._remotes:
            time.sleep(_LOOK_SECONDS)
        for joined in [joining for joining in self._joining if joining.done()]:
            self._admit(self._joining[joined], joined)

    def _look(self) -> None:
        workers, is_first, self._looked = self._link.workers(), not self._looked, time.monotonic()
        had_workers = bool(self._remotes)
        for remote in [remote for remote in self._remotes.values() if remote.worker not in workers]:
            self._lose(remote)
        for worker in sorted(workers.keys() - self._remotes.keys() - self._refused.keys()):
            self._remotes[worker] = remote = WorkerConnection(self._link, worker, workers[worker])
            self._joining[remote.send(self._invitation, lasts=True)] = remote
        if self._remotes:
            self._empty_since = self._looked
        elif workers:
            raise self._refused[min(workers)]
        else:
            self._wait_for_workers(is_new=is_first or had_workers)

    def _wait_for_workers(self, is_new: bool) -> None:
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

    def _admit(self, remote: WorkerConnection, joined: Awaited) -> None:
        reply, _ = joined.result()
        if reply.fault:
            self._leave(remote)
            self._refused[remote.worker] = error = reply.fault.error(remote.worker)
            self.progress(f"Refused {error}")
        elif reply.machine:
            del self._joining[joined]
            remote.machine, self._losses[None] = reply.machine, 0
            level = "" if reply.machine.confinement.is_full else f", not fully confined: {reply.machine.confinement}"
            self.progress(f"The worker {remote.worker} joined, with {counted(remote.threads, 'thread')}{level}")
        else:
            self._lose(remote)

    def _lose(self, remote: WorkerConnection) -> None:
        """A cell, or a model, that takes down each worker in turn must not be tried for ever."""
        tasks = [task for holder, task in self._running.values() if holder is remote]
        self._leave(remote)
        self._waiting.extendleft(reversed(tasks))
        self.progress(f"Lost the worker {remote.worker}." + "".join(f" {task.cell} will run again." for task in tasks))
        is_hopeless = not any(other.machine for other in self._remotes.values()) and not remote.machine
        for cell in [None] if is_hopeless else [task.cell for task in tasks]:
            self._losses[cell] += 1
            if self._losses[cell] >= _MOST_LOSSES:
                what = f"ran {cell}" if cell else "started"
                message = f"{_MOST_LOSSES} workers were lost as they {what}. They may need more memory or time."
                raise WorkerError(Finding("cluster", message, self._link.address))

    def _leave(self, remote: WorkerConnection) -> None:
        remote.leave()
        del self._remotes[remote.worker]
        self._joining = {awaited: holder for awaited, holder in self._joining.items() if holder is not remote}
        self._running = {awaited: running for awaited, running in self._running.items() if running[0] is not remote}
