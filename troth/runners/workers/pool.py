"""The referee's side of the fork server: start it, and have a job done by a fresh worker."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Literal

from pydantic import ValidationError

from troth.errors import Finding, UsageError, WorkerError
from troth.records.cells import Cell
from troth.records.entries import Confinement
from troth.records.plan import LimitsPlan
from troth.records.quantities import SECOND
from troth.records.tensors import Tensor, read_tensors
from troth.records.watched_modules import Repeat
from troth.runners.workers import wire
from troth.runners.workers.forkserver import Ready, Setup
from troth.runners.workers.sandbox import Access
from troth.runners.workers.tools import SELF_TEST

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "from troth.runners.workers.forkserver import main; main(int(sys.argv.pop()), int(sys.argv.pop()))"
)
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false", "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1",
    "USER": "troth", "PATH": os.defpath,
}  # fmt: skip
_PASSED_ON = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "TMPDIR")
_PRINTED_BYTES = 4000
_TRACEBACK_CHARACTERS = 6000


@dataclass(frozen=True)
class WorkerOutput:
    reply: wire.Reply
    tensors: bytes
    printed: str
    seconds: float
    repeats: tuple[Repeat, ...] = ()
    had_model: bool = False


CrashCause = Literal["time", "memory", "killed", "intervention", "plugin", "context", "other"]


class CellError(WorkerError):
    """A cell that gave no result. `detail` can show the cell's data, and `summary` cannot."""

    def __init__(self, cell: Cell, summary: str, detail: str = "", cause: CrashCause = "other") -> None:
        super().__init__(
            Finding("plugin" if cause == "plugin" else "crash", f"{summary}\n{detail}".rstrip(), str(cell))
        )
        self.cell, self.summary, self.detail, self.cause = cell, summary, detail, cause


def tensors_in(cell: Cell, content: bytes) -> dict[str, Tensor]:
    try:
        return read_tensors(content)
    except ValueError as error:
        raise CellError(cell, f"its tensors cannot be read: {error}.") from None


class Pool:
    def __init__(self, setup: Setup, limits: LimitsPlan, widest: Access | None = None) -> None:
        self._widest = widest or Access()
        self._seconds = limits.time / SECOND

        self._lock = threading.Lock()
        self._links: set[socket.socket] = set()
        self._ready: Ready | None = None
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the pool
        self._control, theirs = socket.socketpair()
        search_path = [entry for entry in sys.path if Path(entry).is_absolute()]
        with theirs:
            self._forkserver = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(os.getpid()), str(theirs.fileno()), json.dumps(search_path)],
                env=_ENVIRONMENT | {name: os.environ[name] for name in _PASSED_ON if name in os.environ},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=self._errors,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        wire.send(self._control, [setup.model_dump_json().encode()])

    def close(self) -> None:
        self._forkserver.terminate()
        self._forkserver.wait()
        self._control.close()
        self._errors.close()
        if self._ready and self._ready.scratch_root:
            shutil.rmtree(self._ready.scratch_root, ignore_errors=True)

    def cancel(self) -> None:
        """Have every running worker killed."""
        for link in list(self._links):
            with suppress(OSError):
                link.shutdown(socket.SHUT_WR)

    def scratch_root(self) -> Path:
        """The fork server removes it, even if the referee is killed."""
        return Path(self._wait_until_ready().scratch_root)

    def self_test(self) -> Confinement:
        root = self.scratch_root()
        with tempfile.NamedTemporaryFile(dir=root) as outside, socket.socket(socket.AF_UNIX) as listener:
            with suppress(OSError):  # a path too long for it. A worker that can then make a socket counts as open
                listener.bind(f"{outside.name}.socket")
                listener.listen()
            cell = Cell("self-test", "*", 0)
            job = wire.Job(kind="selftest", handler=SELF_TEST, cell=cell, items=[outside.name], access=self._widest)
            confinement = self.run(job, b"", {}).reply.confinement
        assert confinement
        return confinement

    def run(self, job: wire.Job, state: bytes, code: Mapping[str, bytes], carried: bytes = b"") -> WorkerOutput:
        """Returns only once the worker, and all that it started, is dead. Several threads may call this."""
        output = self._run(job, state, code, carried, with_model=False) or self._run(job, state, code, carried, True)
        assert output
        return output

    def _run(
        self, job: wire.Job, state: bytes, code: Mapping[str, bytes], carried: bytes, with_model: bool
    ) -> WorkerOutput | None:
        """None if the subject reached for a model that the fork server had not loaded."""
        self._wait_until_ready()
        parts: list[bytes] = []
        fault, had_model = None, False
        link, channel = self._fork(output := tempfile.TemporaryFile(), with_model)  # noqa: SIM115 - closed just below
        with output, link, channel:
            pid = _number_from(link)
            started = time.monotonic()  # only now, since the fork server may have had the model to load
            try:
                wire.send(channel, [job.access.model_dump_json().encode()])
                wire.send(channel, [job.model_copy(update={"files": tuple(code)}).model_dump_json().encode(), state])
                wire.send(channel, [carried, *code.values()])
                deadline = started + self._seconds
                first = [wire.receive(channel, deadline) for _ in range(2)]
                had_model = first[0] == wire.TAKES_MODEL
                parts = [wire.receive(channel, deadline) for _ in range(2)] if had_model else first
            except TimeoutError:
                message = f"it ran past its time limit of {self._seconds:g} s, which `limits: {{time: ...}}` sets."
                fault = partial(CellError, job.cell, message, cause="time")
            except ValueError as error:
                fault = partial(CellError, job.cell, f"it returned too much: {error}.")
            except EOFError, ConnectionError:
                pass
            finally:
                status = self._end(link, pid)
            printed = _tail(output)
        if not parts:
            was_killed = status is None or status < 0
            raise (
                fault(printed)
                if fault
                else CellError(job.cell, _death(status), printed, "killed" if was_killed else "other")
            )
        if parts[0] == wire.NEEDS_MODEL and job.lends_model and not with_model:
            return None
        reply = _reply(job.cell, parts[0], printed)
        return WorkerOutput(reply, parts[1], printed, time.monotonic() - started, had_model=had_model)

    def _wait_until_ready(self) -> Ready:
        with self._lock:
            if self._ready is None:
                try:
                    self._ready = Ready.model_validate_json(wire.receive(self._control))
                except EOFError, ConnectionError:
                    message = f"the workers' parent process died as it started.\n{_tail(self._errors)}"
                    raise WorkerError(Finding("crash", message.rstrip())) from None
        if self._ready.error:
            raise UsageError(self._ready.error)
        return self._ready

    def _fork(self, output: IO[bytes], with_model: bool) -> tuple[socket.socket, socket.socket]:
        (link, their_link), (channel, their_channel) = socket.socketpair(), socket.socketpair()
        self._links.add(link)
        request = wire.FORK_WITH_MODEL if with_model else wire.FORK
        with their_link, their_channel, self._lock, suppress(ConnectionError):  # shows as a link that closes
            socket.send_fds(self._control, [request], [their_link.fileno(), their_channel.fileno(), output.fileno()])
        return link, channel

    def _end(self, link: socket.socket, pid: int | None) -> int | None:
        self._links.discard(link)
        with suppress(OSError):
            link.shutdown(socket.SHUT_WR)
        status = _number_from(link)
        if status is None and pid:  # the fork server is gone, so its work falls to us
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        return status


def _number_from(link: socket.socket) -> int | None:
    try:
        return int(wire.receive(link))
    except EOFError, ConnectionError:
        return None


def _death(status: int | None) -> str:
    if status is None:
        return "the workers' parent process was killed."
    if status >= 0:
        return f"the worker exited with status {status} before it had returned."
    return f"the worker was killed by signal {-status} ({signal.strsignal(-status)})."


def _tail(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _PRINTED_BYTES))
    return output.read().decode(errors="replace").rstrip()


def _reply(cell: Cell, content: bytes, printed: str) -> wire.Reply:
    try:
        reply = wire.Reply.model_validate_json(content)
    except ValidationError as error:
        raise CellError(cell, "what it returned cannot be read.", error.errors()[0]["msg"]) from None
    if reply.error is not None:
        detail = f"{printed}\n{reply.traceback[-_TRACEBACK_CHARACTERS:]}".strip()
        raise CellError(cell, reply.error[:500], detail, "memory" if reply.out_of_memory else "other")
    return reply
