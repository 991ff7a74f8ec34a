"""Run one job inside a confined process, and turn what comes of it into a reply."""

import json
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from troth.errors import UsageError
from troth.libraries import MODEL_LIBRARIES, install_advice
from troth.registry import import_object
from troth.runners.workers import wire
from troth.runners.workers.lazy_model import ModelLoan, WorkerCopy
from troth.runners.workers.seeding import seed_all
from troth.runners.workers.subject import Run
from troth.runners.workers.values import Fields, WrongReturnError, load_state, plain_value
from troth.runners.workers.wire import Job

_SEED_STRIDE = 0x9E3779B97F4A7C15  # so that a later turn of one seed is not the first turn of another
_LONGEST_CHAIN = 20
_FROM_CONFINEMENT = (PermissionError, FileNotFoundError, ModuleNotFoundError, ConnectionError, socket.gaierror)
_CONFINED = (
    "A worker can read only its code, its `assets:`, the contract's `folders:` and what is installed, can write only "
    "to its working folder, and has no network unless the phase allows it."
)

Handled = tuple[Fields, bytes]
"""What a handler gives for a Session: the reply's fields, and its tensors."""


@dataclass
class Session:
    job: Job
    state: bytes
    carried: bytes
    threads: int
    loan: ModelLoan

    def function(self) -> Callable[..., Any]:
        """The study's function that the job names, imported once the random generators are seeded."""
        turn = self.job.turn + ((self.job.part.number - 1) * 2**32 if self.job.part else 0)
        seed_all((self.job.cell.seed + turn * _SEED_STRIDE) % 2**64, self.threads)
        file, _, name = self.job.function.partition(":")
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(Path.cwd()))
        function = getattr(import_module(file.removesuffix(".py").replace("/", ".")), name, None)
        if not callable(function):
            raise WrongReturnError(f"{file} has no function `{name}`. Add it.")
        return cast(Callable[..., Any], function)

    @cached_property
    def run(self) -> Run:
        job = self.job
        return self.loan.run_class()(
            seed=(job.cell.seed + (job.part.seed_offset if job.part else 0)) % 2**64,
            condition=job.cell.condition,
            phase=job.part.of if job.part else job.cell.phase,
            params=job.params,
            state=load_state(self.state, job.torch_tensors),
            calibrated=job.calibrated,
            vocabulary=job.vocabulary,
            folders={name: Path(path) for name, path in job.access.folders.items()},
        )

    def closing_fields(self) -> Fields:
        if "run" not in vars(self):
            return {}
        watched = self.loan.finish()
        return {"log": self.run.points, "model": watched and watched.model_dump()}


def serve(channel: socket.socket, model: WorkerCopy | None, threads: int) -> None:
    job = Job.model_validate_json(wire.receive(channel))
    state, carried = wire.receive(channel), wire.receive(channel)
    for name in job.files:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(wire.receive(channel))
    for link in (link for link in map(Path, sorted(job.access.links)) if not link.exists()):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(job.access.links[str(link)])
    scratch, session = str(Path.cwd()), Session(job, state, carried, threads, ModelLoan(job, channel, model))
    try:
        fields, tensors = import_object(job.handler)(session)
        reply = json.dumps(fields | session.closing_fields(), default=plain_value)
    except WrongReturnError as error:
        reply, tensors = json.dumps({"error": str(error)}), b""
    except BaseException as error:
        reply, tensors = json.dumps(_failure(job, error, scratch)), b""
    sys.stdout.flush()
    sys.stderr.flush()
    wire.send(channel, [reply.encode(), tensors])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Libraries wrap a refusal in an error of their own, such as "Check your internet connection"."""
    for _ in range(_LONGEST_CHAIN):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _failure(job: Job, error: BaseException, scratch: str) -> Fields:
    if isinstance(error, ModuleNotFoundError) and error.name in MODEL_LIBRARIES:
        return {"error": install_advice(job.function, error.name)}
    summary = traceback.TracebackException.from_exception(error)
    frames = summary.stack
    del frames[: next((at for at, frame in enumerate(frames) if frame.filename.startswith(scratch)), len(frames))]
    text = "".join(summary.format()).replace(scratch + "/", "").encode(errors="replace").decode()
    # torch's allocator raises a plain RuntimeError, so its words are all that there is to go by.
    hint, out_of_memory = "", isinstance(error, MemoryError) or "can't allocate memory" in text
    if any(isinstance(cause, _FROM_CONFINEMENT) for cause in _causes(error)):
        hint = f" {_CONFINED}" + " A scorer's module is hidden from the subject." * isinstance(error, ImportError)
    elif job.kind == "streams" and isinstance(error, UsageError):
        hint = " A worker cannot read the contract. Name the class, as in `system = Braid`, and it is built for you."
    elif out_of_memory:
        hint = " The contract's `limits: {memory: ...}` sets how much a cell may use."
    message = f"{job.function} raised {type(error).__name__}.{hint}"
    return {"error": message, "traceback": text.rstrip(), "out_of_memory": out_of_memory}
