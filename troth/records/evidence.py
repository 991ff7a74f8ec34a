"""What the referee records about one cell."""

from typing import Annotated, Any, Literal

from pydantic import Field

from troth.errors import Finding
from troth.phases.obligations.evidence import ObligationResult, StreamAnswers
from troth.records.fields import Digest, Record
from troth.records.plan import Cell
from troth.records.watched_modules import ModuleObservation, Repeat

Stored = Annotated[str, Field(pattern=r"^[0-9a-f]{64}\.(json|safetensors|age|txt|gz)$")]
"""The name of a file in ledger/evidence: its SHA-256 and a suffix."""

NOT_FINITE = {"not_finite": True}
"""Stands in a transcript for an answer that held NaN or infinity."""

Likelihoods = dict[str, float | None]
"""Each choice's log-likelihood, normalised as the contract says. None where it was not finite."""

TraceForm = Literal["bytes", "token ids", "features", "values"]


class Check(Record):
    """What one guard found in one place, and how many things it looked at."""

    checked: int
    findings: tuple[Finding, ...] = ()


class Trace(Record):
    """Lessons that were found in one tensor of a state, in one form."""

    form: TraceForm
    tensor: str
    lessons: tuple[str, ...]
    """Each as FILE:LINE."""


class StateObservation(Record):
    file: Stored
    torch_tensors: tuple[str, ...]
    """The tensors that go back to the subject as torch tensors. The rest go back as numpy arrays."""
    digests: dict[str, str]
    """Of each tensor, by name."""
    parameters: int
    bytes: int
    name_bytes: int
    lessons_searched: int
    traces: tuple[Trace, ...]

    @property
    def columns(self) -> dict[str, list[float | None]]:
        return {"parameters": [float(self.parameters)], "bytes": [float(self.bytes)]}

    @property
    def raw_traces(self) -> int:
        return len({lesson for trace in self.traces for lesson in trace.lessons})


class Intervention(Record):
    """What the referee did to a state before it was probed."""

    kind: Literal["zeroed", "swapped"]
    changed: tuple[str, ...]
    untouched: tuple[str, ...]


class Carried(Record):
    """The states that a cell's streams carried, as the referee found them between two processes."""

    held: int = 0
    numbers: int = 0
    """In the largest, as are the bytes."""
    bytes: int = 0
    values: tuple[int, int] | None = None
    """The least and the greatest, where all were whole numbers."""


class CopyObservation(Record):
    """One copy of the model, before and after a cell."""

    before: Digest
    after: Digest
    parts: int
    """How many parameters, buffers and tokenizers were digested."""
    changed: tuple[str, ...] = ()
    behaviour: str | None = None
    """Set where a fixed input no longer gives the same logits: the likely cause."""


class Sent(Record):
    """What the model received for one item."""

    prompt: str
    prefill: str = ""
    received: str
    """The token ids that the model was given, decoded, chat template included."""
    latent_shape: tuple[int, ...] | None = None
    latent_tokens: tuple[str, ...] = ()
    """The tokens, as text, whose embeddings or KV entries the latent bank's rows resemble."""
    adapted: bool = False
    """Whether the model wore the learned adapter."""

    @property
    def abstained(self) -> bool:
        return self.latent_shape is None and not self.adapted


class Transcript(Record):
    """The parts of a cell's evidence that can show its data. Lists follow the order of the data file."""

    ids: list[str] = Field(default_factory=list)
    sent: list[Sent] = Field(default_factory=list)
    answers: list[Any] = Field(default_factory=list)
    likelihoods: list[Likelihoods] = Field(default_factory=list)
    lesioned: dict[str, list[Any]] = Field(default_factory=dict)
    """The answers under each lesion."""
    repeats: tuple[Repeat, ...] = ()
    frame: tuple[str, ...] = ()
    """The text that the chat template puts around a prompt."""
    log: list[dict[str, float | str | None]] = Field(default_factory=list)
    played: StreamAnswers | None = None


class CellEvidence(Record):
    cell: Cell
    basis: Digest
    """The digest of everything that the cell depends on."""
    transcript: Stored
    """Encrypted (.age) where the data is sealed and never revealed."""
    columns: dict[str, list[float | None]] = Field(default_factory=dict)
    """Scores and other numbers, by name. None stands for a number that was not finite."""
    answers: Digest | None = None
    """Equal for two cells that gave the same answers. It is salted with the data, which it must not give away."""
    state: StateObservation | None = None
    """The state that the cell learned."""
    intervention: Intervention | None = None
    carried: Carried | None = None
    referee_model: CopyObservation | None = None
    worker_model: CopyObservation | None = None
    worker_had_model: bool = True
    """As the referee knows it, and not as the worker says. One that was given no copy has none to digest."""
    module: ModuleObservation | None = None
    checks: dict[str, Check] = Field(default_factory=dict)
    obligations: dict[str, ObligationResult] = Field(default_factory=dict)
