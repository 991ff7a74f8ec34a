"""The run's connection to a scheduler: which workers there are, and a connection to the executor on each."""

import asyncio
import logging
import operator
import pickle
import pkgutil
import uuid
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import dask.config
import distributed
from dask.utils import parse_timedelta
from pydantic import ValidationError

from troth.errors import Finding, UsageError, WorkerError
from troth.records.entries import Machine
from troth.runners.executors.dask.messages import Fault, Message, RemoteReply, whole_build

_SERVE = "troth.runners.executors.dask.remote_executor:serve"
_LOGS = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched")]

Awaited = Future[tuple[RemoteReply, bytes | None]]


def timeout(setting: str, default: float) -> float:
    return float(parse_timedelta(dask.config.get(f"distributed.{setting}", None) or default))


class Link:
    def __init__(self, cluster: str | distributed.Client) -> None:
        self.build, self._patience = whole_build(), timeout("comm.timeouts.connect", 30)
        self._is_own = not isinstance(cluster, distributed.Client)
        self.client: Any = _connect(cluster) if isinstance(cluster, str) else cluster
        if not isinstance(self.client, distributed.Client) or self.client.asynchronous or not self.client.scheduler:
            raise UsageError(Finding("cluster", "give a scheduler's address, or an open, blocking Client.", "cluster"))
        self.address = str(self.client.scheduler.address)
        for log in _LOGS:
            log.addFilter(self._is_news)

    def close(self) -> None:
        if self._is_own:
            self.client.close()
        for log in _LOGS:
            log.removeFilter(self._is_news)

    def _is_news(self, record: logging.LogRecord) -> bool:
        """dask logs a lost scheduler with tracebacks, and the run says it plainly. A caller's client keeps its log."""
        error = record.exc_info and record.exc_info[1]
        return not (self._is_own and isinstance(error, asyncio.CancelledError | OSError))

    def workers(self) -> dict[str, int]:
        """The threads of each, by its address."""
        try:
            if self.client.status == "running":
                return dict(self.client.nthreads(callback_timeout=self._patience))
        except OSError:
            pass
        raise WorkerError(Finding("cluster", "the cluster's scheduler no longer answers.", self.address))


def _connect(address: str) -> distributed.Client:
    if not address.strip():  # as from a shell variable that is not set
        raise UsageError(Finding("cluster", "give the scheduler's address, such as tls://HOST:8786.", "--cluster"))
    client = distributed.Client.__new__(distributed.Client)
    try:
        client.__init__(address.strip(), set_as_default=False)  # type: ignore[misc]
        return client
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:  # the last three: TLS is not set up
        with suppress(AttributeError):  # left to the collector, it can close inside the next client's lock, and hang
            client.close()  # type: ignore[no-untyped-call]
        message = f"no dask scheduler could be reached there ({type(error).__name__}: {error})."
        raise UsageError(Finding("cluster", message, address)) from None


@dataclass(eq=False)
class WorkerConnection:
    """One worker. Tasks name only Python's own functions, so a worker without Troth fails one and does not die."""

    link: Link
    worker: str
    threads: int
    machine: Machine | None = None
    """Known once the worker has passed its tests."""
    delivered: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._serve = self._submit(pkgutil.resolve_name, _SERVE)
        self._lasting: list[Any] = []
        self._passing: dict[Awaited, Any] = {}

    def send(self, message: Message, lasts: bool = False) -> Awaited:
        """Later messages wait for one that lasts."""
        task = self._submit(
            operator.call, self._serve, self.link.build, self._name, pickle.dumps(message), *self._lasting
        )
        awaited = asyncio.run_coroutine_threadsafe(_reply(task), self.link.client.loop.asyncio_loop)
        self._lasting += [task] * lasts
        self._passing = {other: passing for other, passing in self._passing.items() if not other.done()} | {
            awaited: task
        }
        return awaited

    def leave(self) -> None:
        """The worker then kills its cells, and forgets its data."""
        for awaited in self._passing:
            awaited.cancel()
        for task in (*self._passing.values(), *self._lasting, self._serve):
            task.release()

    def _submit(self, *call: object) -> Any:
        # Data goes as an argument and is not scattered, since dask writes what it holds to disk when memory is short.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.link.client.submit(*call, key=f"troth-{uuid.uuid4().hex}", workers=[self.worker])


async def _reply(task: Any) -> tuple[RemoteReply, bytes | None]:
    """Awaited on the client's own loop, since a blocking call never returns if the worker dies with the result."""
    try:
        text, state = await task
        return RemoteReply.model_validate_json(text), None if state is None else bytes(state)
    except CancelledError, distributed.KilledWorker, OSError:
        return RemoteReply(), None
    except ValidationError as error:  # its text would quote the data
        cause = f"its reply is not a valid record ({error.errors()[0]['msg']})."
    except Exception as error:
        cause = f"it cannot run this build of Troth ({type(error).__name__}: {error}). Install it, with `cluster`."
    return RemoteReply(fault=Fault(kind="crash", findings=(Finding("cluster", cause),))), None
