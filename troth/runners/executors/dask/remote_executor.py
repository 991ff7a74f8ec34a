"""A dask worker's side of a run: one warm referee, which lasts for as long as the run holds the task that opened it.

The scheduler lets go of a client's tasks however that client ends, so a killed run leaves no data or process behind.
"""

import pickle
import threading
import time
import traceback
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from distributed import Status, Worker, get_worker

from troth.errors import Finding, TrothError, UsageError, WorkerError
from troth.records.entries import Machine
from troth.runners.cell_permissions import refuse_readable
from troth.runners.executors.base import ExecutorOptions, RunInputs
from troth.runners.executors.dask.messages import (
    CellRequest,
    Delivery,
    Fault,
    Finished,
    Invitation,
    RemoteReply,
    whole_build,
)
from troth.runners.referee import Referee
from troth.tables.dataset import DataSet

_LOADED_BUILD = whole_build()
_LOOK_SECONDS = 0.1
_executors: dict[str, RemoteExecutor] = {}

Answer = tuple[RemoteReply, bytes | None]


def serve(build: str, name: str, message: bytes, *_after: object) -> tuple[str, bytes | None]:
    """The one function that dask calls. Every build must keep its signature, so as to be refused in plain words."""
    try:
        reply, state = _answer(build, name, message)
    except TrothError as error:
        reply, state = RemoteReply(fault=Fault.of(error)), None
    except Exception:
        failure = Finding("crash", f"Troth failed on a worker of the cluster.\n{traceback.format_exc().rstrip()}")
        reply, state = RemoteReply(fault=Fault.of(WorkerError(failure))), None
    return reply.model_dump_json(), state


def _answer(build: str, name: str, pickled: bytes) -> Answer:
    # The fork server imports what is on the disk now, which an upgrade may have changed under a running worker.
    if name not in _executors and {_LOADED_BUILD, whole_build()} != {build}:
        raise UsageError(Finding("cluster", "it has another build of Troth. Install the same one, and restart it."))
    match pickle.loads(pickled), _executors.get(name):
        case Invitation() as invitation, _:
            return RemoteReply(machine=RemoteExecutor(name, invitation, get_worker()).machine), None
        case Delivery() as delivery, RemoteExecutor() as executor:
            executor.data[delivery.name] = delivery.data
            return RemoteReply(machine=executor.machine), None
        case CellRequest() as order, RemoteExecutor() as executor:
            return executor.run(order)
    return RemoteReply(), None


class RemoteExecutor:
    def __init__(self, name: str, invitation: Invitation, worker: Worker) -> None:
        refuse_readable(*invitation.private, Path(worker.local_directory), *_tls_keys(worker))
        self.name, self.data = name, dict[str, DataSet]()
        self._states: dict[int, Mapping[str, bytes]] = {0: invitation.evidence}
        inputs = RunInputs(invitation.plan, invitation.pins, invitation.code, invitation.study, self.data, self._fetch)
        self._referee = Referee(replace(inputs, frozen_code=invitation.frozen_code), ExecutorOptions(jobs=1))
        try:
            self.machine = self._tested()
        except BaseException:
            self._referee.close()
            raise
        _executors[name] = self
        threading.Thread(target=self._close_when_let_go, args=(worker, worker.get_current_task()), daemon=True).start()

    def _tested(self) -> Machine:
        machine = self._referee.start()
        level = machine.confinement
        if "open" in (level.files, level.network):
            message = f"a subject there could reach the cluster or its secrets: {level}. It needs Linux with Landlock."
            raise UsageError(Finding("confinement", message))
        return machine

    def _close_when_let_go(self, worker: Worker, key: str) -> None:
        def is_held() -> bool:
            task = worker.state.tasks.get(key)
            return task is not None and task.state in ("executing", "memory")

        while is_held() and worker.status not in (Status.closing, Status.closed):
            time.sleep(_LOOK_SECONDS)
        _executors.pop(self.name, None)
        self._referee.close()
        self.data.clear()

    def _fetch(self, name: str) -> bytes:
        return ChainMap(*map(dict, list(self._states.values())))[name]

    def run(self, order: CellRequest) -> Answer:
        """Each of the worker's threads may call this."""
        self._states[id(order)] = order.states
        try:
            (result,) = self._referee.run([order.task])
        except Exception:
            if self._works():
                raise
            return RemoteReply(), None
        finally:
            del self._states[id(order)]
        finished = Finished(
            evidence=result.evidence, transcript=result.transcript, printed=result.printed, seconds=result.seconds
        )
        return RemoteReply(machine=self.machine, finished=finished), result.state

    def _works(self) -> bool:
        """Slurm ends a job by a signal to each of its processes, and a cell that dies of that has not crashed."""
        try:
            return self.name in _executors and bool(self._tested())
        except WorkerError, OSError:
            return False


def _tls_keys(worker: Worker) -> Iterator[Path]:
    """A key may be kept in its certificate's file, and either may be given as text."""
    for role in ("worker", "scheduler", "client"):
        tls = worker.security.get_tls_config_for_role(role)  # type: ignore[no-untyped-call]
        if (key := tls["key"] or tls["cert"]) and "\n" not in key:
            yield Path(key)
