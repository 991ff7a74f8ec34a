"""What passes between the referee and a worker: JSON and safetensors, never a pickle."""

import socket
import struct
import time
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from troth.records import limits
from troth.records.cells import Cell
from troth.records.entries import Confinement
from troth.records.fields import Record
from troth.records.observations import CopyObservation
from troth.records.plan import PartPlan
from troth.records.watched_modules import ModuleObservation
from troth.runners.workers.sandbox import Access

_LENGTH = struct.Struct("<Q")
_CHUNK = 1 << 20

FORK, FORK_WITH_MODEL = b"+", b"M"
# What a worker sends when the subject first reaches for the model. If it has none, the job is done again.
TAKES_MODEL, NEEDS_MODEL = b"takes the model", b"needs the model"


class Script(Record):
    """A command that stands in for the subject's function."""

    command: tuple[str, ...]
    output: tuple[str, ...]
    answer: str | None
    numbers: tuple[str, ...]
    suffix: str = ".jsonl"
    """Of the file that holds its rows or inputs."""
    names: dict[str, str] = Field(default_factory=dict)
    """That file's own names for fields."""
    omit: tuple[str, ...] = ()
    """Fields that Troth added to the rows."""


class Job(Record):
    """Sent with a learned state and carried ones (safetensors, or nothing), and then each file in `files`."""

    kind: str
    handler: str
    """MODULE:NAME of Troth's function that does the job."""
    cell: Cell
    files: tuple[str, ...] = ()
    function: str = ""
    """FILE.py:NAME, or MODULE:NAME."""
    items: list[Any] = Field(default_factory=list)
    """Rows to learn, inputs, events, queries, streams to play, (answer, row) pairs to score, or a self-test's path."""
    params: dict[str, Any] = Field(default_factory=dict)
    calibrated: dict[str, float | str] = Field(default_factory=dict)
    vocabulary: tuple[str, ...] = ()
    torch_tensors: tuple[str, ...] = ()
    turn: int = 0
    """Differs between the processes that play a cell's streams, so that each draws its own random numbers."""
    part: PartPlan | None = None
    """Each part draws its own random numbers too. The subject is not told which it has."""
    carried_torch: tuple[str, ...] = ()
    watch_model: bool = False
    script: Script | None = None
    access: Access = Access()
    """Also sent ahead of the job, since a worker is confined before it reads one."""
    episode_size: int = 0
    episodes: tuple[int, ...] = ()
    """Where a reset is owed: the groups of `episode_size` items to probe, by number and in this order."""
    has_model: bool = False
    """Whether the contract has one."""
    lends_model: bool = False
    """Whether the subject can have a copy of it."""
    has_adapter: bool = False


class Asked(Record):
    prompt: str
    prefill: str
    latent: str | None
    """The name of a tensor in the reply."""


class Reply(Record):
    """Sent with tensors. The subject shares the worker's process, so none of this is trusted."""

    error: str | None = None
    """What was wrong, in a line."""
    traceback: str = ""
    out_of_memory: bool = False
    answers: list[Any] = Field(default_factory=list)
    asks: list[Asked] = Field(default_factory=list)
    numbers: list[dict[str, float | None]] = Field(default_factory=list)
    counts: dict[str, list[float | None]] = Field(default_factory=dict)
    torch_tensors: tuple[str, ...] = ()
    log: list[dict[str, float | str | None]] = Field(default_factory=list)
    model: CopyObservation | None = None
    module: ModuleObservation | None = None
    confinement: Confinement | None = None


def send(channel: socket.socket, parts: Sequence[bytes]) -> None:
    for part in parts:
        channel.sendall(_LENGTH.pack(len(part)))
        if part:  # the reader needs no more after an empty part's length, and may have gone
            channel.sendall(part)


def receive(channel: socket.socket, deadline: float | None = None) -> bytes:
    """One part. Raises EOFError, TimeoutError, or ValueError for a part past the size limit."""
    (length,) = _LENGTH.unpack(_read(channel, _LENGTH.size, deadline))
    if length > limits.FILE_BYTES:
        raise ValueError(f"{length:,} bytes are over the limit of {limits.FILE_BYTES:,}")
    return _read(channel, length, deadline)


def _read(channel: socket.socket, length: int, deadline: float | None) -> bytes:
    chunks = []
    while length:
        if deadline is not None:
            if (remaining := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            channel.settimeout(min(remaining, 1e6))
        if not (chunk := channel.recv(min(length, _CHUNK))):
            raise EOFError
        chunks.append(chunk)
        length -= len(chunk)
    return b"".join(chunks)
