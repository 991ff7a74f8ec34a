"""The warm process that workers are forked from.

It is started by exec with a clean environment, so it holds no key and no data, and it never reads a job, so no worker
inherits another's. It runs one thread, because a child hangs on the thread pools of a parent that used them. It
outlives a killed referee just long enough to kill the workers and delete their scratch folders.
"""

import gc
import importlib
import os
import select
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, cast

from troth.errors import Finding, TrothError
from troth.records.fields import Record
from troth.registry import import_object
from troth.runners.backends.base import WorkerModel
from troth.runners.backends.compat import require_module_internals
from troth.runners.workers import sandbox, wire, worker
from troth.runners.workers.lazy_model import WorkerCopy


class Setup(Record):
    model: WorkerModel | None
    loads_model_early: bool
    """Otherwise it is loaded when a worker first asks for it."""
    imports: tuple[str, ...]
    memory: int
    threads: int
    watches_modules: bool = False
    """If so, a torch that cannot be watched is refused before any cell starts."""


class Ready(Record):
    scratch_root: str = ""
    error: Finding | None = None


@dataclass
class _Child:
    pid: int
    link: socket.socket
    """Carries its pid and then its exit status. The referee closes it to have the child killed."""
    scratch: tempfile.TemporaryDirectory[str]


def main(descriptor: int, referee: int) -> None:
    sandbox.prctl(sandbox.PR_SET_PDEATHSIG, signal.SIGTERM)
    sandbox.prctl(sandbox.PR_SET_CHILD_SUBREAPER, 1)
    if os.getppid() != referee:
        return
    with socket.socket(fileno=descriptor) as control, suppress(EOFError, ConnectionError):
        setup = Setup.model_validate_json(wire.receive(control))
        try:
            gc.disable()  # imports leave next to no garbage
            model = _warm_up(setup)
            gc.freeze()  # or a worker's collector would write to every object, and so copy its page
            gc.enable()
        except TrothError as error:
            wire.send(control, [Ready(error=error.findings[0]).model_dump_json().encode()])
            return
        # From here on there is something to clean up, which happens when the control socket closes.
        signal.signal(signal.SIGTERM, lambda *_: control.shutdown(socket.SHUT_RD))
        with tempfile.TemporaryDirectory(prefix="troth-", ignore_cleanup_errors=True) as root:
            wire.send(control, [Ready(scratch_root=root).model_dump_json().encode()])
            _serve(control, root, setup, model)
        os._exit(0)  # the referee is waiting, and torch takes a while to unload


def _warm_up(setup: Setup) -> WorkerCopy | None:
    for module in setup.imports:
        with suppress(ImportError):  # the worker meets the same error, and reports it with the subject's traceback
            importlib.import_module(module)
    if setup.watches_modules:
        require_module_internals()
    return _load_model(setup) if setup.loads_model_early else None


def _load_model(setup: Setup) -> WorkerCopy | None:
    model = setup.model
    return cast(WorkerCopy, import_object(model.loader)(Path(model.folder), model.settings)) if model else None


def _serve(control: socket.socket, root: str, setup: Setup, model: WorkerCopy | None) -> None:
    children: list[_Child] = []
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    try:
        while True:
            ready, _, _ = select.select([control, woken, *(child.link for child in children)], [], [])
            if woken in ready:
                woken.recv(4096)
            for child in list(children):
                ended, status = os.waitpid(child.pid, os.WNOHANG)
                if ended or child.link in ready:
                    children.remove(child)
                    _bury(child, status if ended else None)
            if control in ready:
                request, descriptors, _, _ = socket.recv_fds(control, 1, 3)
                if not descriptors:
                    return
                if request == wire.FORK_WITH_MODEL and model is None:
                    model = _load_model(setup)
                    gc.freeze()
                children.append(_fork(descriptors, root, setup, model))
    finally:
        for child in children:
            _bury(child, None)


def _fork(descriptors: list[int], root: str, setup: Setup, model: WorkerCopy | None) -> _Child:
    link, channel, output = descriptors
    scratch = tempfile.TemporaryDirectory(dir=root, ignore_cleanup_errors=True)
    if (pid := os.fork()) == 0:
        _become_worker(channel, output, Path(scratch.name), setup, model)
    os.close(channel)
    os.close(output)
    with suppress(OSError):  # the child does the same; whichever comes first, the group exists before any kill
        os.setpgid(pid, pid)
    child = _Child(pid, socket.socket(fileno=link), scratch)
    with suppress(OSError):
        wire.send(child.link, [b"%d" % pid])
    return child


def _become_worker(channel: int, output: int, scratch: Path, setup: Setup, model: WorkerCopy | None) -> NoReturn:
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.setpgid(0, 0)
        sandbox.prctl(sandbox.PR_SET_PDEATHSIG, signal.SIGKILL)
        for source, target in ((output, 1), (output, 2), (channel, 3)):
            os.dup2(source, target, inheritable=target < 3)
        os.closerange(4, os.sysconf("SC_OPEN_MAX"))
        os.chdir(scratch)
        os.environ.update(HOME=str(scratch), TMPDIR=str(scratch))
        tempfile.tempdir = str(scratch)
        referee = socket.socket(fileno=3)
        sandbox.confine(scratch, setup.memory, sandbox.Access.model_validate_json(wire.receive(referee)))
        worker.serve(referee, model, setup.threads)
        status = 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)


def _bury(child: _Child, status: int | None) -> None:
    """Kill and reap the child's whole group, and only then report that it has ended."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    if status is None:
        _, status = os.waitpid(child.pid, 0)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-child.pid, 0)
    with suppress(OSError, RecursionError):
        child.scratch.cleanup()
    with child.link, suppress(OSError):
        wire.send(child.link, [b"%d" % os.waitstatus_to_exitcode(status)])
