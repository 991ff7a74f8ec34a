"""Give a subject the model when it first asks. One that only writes prompts never waits for a copy to load."""

import os
import socket
import threading
from abc import ABC, abstractmethod
from typing import Any

from troth.records.observations import CopyObservation
from troth.runners.workers import wire
from troth.runners.workers.subject import Run
from troth.runners.workers.wire import Job

_OF_THE_MODEL = {"model", "tokenizer", "encode", "loss", "kv_layout", "lora", "__dict__"}


class WorkerCopy(ABC):
    """A back end's model as subjects get it. The fork server loads one, and each worker inherits it."""

    @abstractmethod
    def equip(self, run: Run, job: Job) -> None: ...

    @abstractmethod
    def finish(self, job: Job) -> CopyObservation | None:
        """Called after the subject's function, if it took the model."""


class ModelLoan:
    def __init__(self, job: Job, channel: socket.socket, copy: WorkerCopy | None) -> None:
        self._job, self._channel, self._copy = job, channel, copy
        self._worker, self._lock = os.getpid(), threading.RLock()
        self._is_taken = False

    def run_class(self) -> type[Run]:
        take = self._take

        class LazyRun(Run):
            def __getattribute__(self, name: str) -> Any:
                if name in _OF_THE_MODEL:
                    take(self)
                return super().__getattribute__(name)

        return LazyRun if self._job.lends_model else Run

    def _take(self, run: Run) -> None:
        with self._lock:
            if self._is_taken:
                return
            if self._copy is None:  # no exception, which the subject might catch
                wire.send(self._channel, [wire.NEEDS_MODEL, b""])
                os._exit(0)
            if os.getpid() == self._worker:  # a child's copy dies with it
                wire.send(self._channel, [wire.TAKES_MODEL, b""])
            self._is_taken = True
            self._copy.equip(run, self._job)

    def finish(self) -> CopyObservation | None:
        return self._copy.finish(self._job) if self._copy and self._is_taken else None
