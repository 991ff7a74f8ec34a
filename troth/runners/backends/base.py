"""What a model back end is. Its code runs in the referee, beside the keys and the answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from troth.errors import Finding, IntegrityError
from troth.records.calls import Response, Sent
from troth.records.entries import ModelPin
from troth.records.fields import Problem, Record, Settings, Text
from troth.records.observations import CopyObservation
from troth.records.plan import Plan
lazy from troth.auditors.scans.traces import Reader

if TYPE_CHECKING:  # a record's class would load a lazy import
    from troth.records.tensors import Tensor


@dataclass(frozen=True, eq=False)
class Request:
    """One prompt for the model. The requests of one batch have the same adapter."""

    prompt: str
    prefill: str = ""
    """Text that begins the model's turn. It is not part of the answer."""
    latent: Tensor | None = None
    adapter: Mapping[str, Tensor] = field(default_factory=dict)
    is_timed: bool = False
    """If so, it must not be answered from a cache."""
    is_complete: Callable[[str], bool] | None = None
    """Says of a timed request's answer so far that the rest would not be read. A back end may stop there."""
    least_room: int = 1
    """The tokens that the context must leave for the answer, where the contract sets no limit."""


class Likelihood(NamedTuple):
    log_likelihood: float
    tokens: int


class ModelError(Exception):
    """A request that the model cannot take. The cell crashes with this message."""


class ContextError(ModelError):
    """A prompt that does not fit the model's context. `index` is its place among the requests."""

    def __init__(self, index: int, positions: int, prompt_tokens: int, answer_tokens: int) -> None:
        self.index = index
        super().__init__(
            f"a prompt of {prompt_tokens:,} tokens and an answer of {answer_tokens:,} do not fit the model's "
            f"{positions:,} positions."
        )


class WorkerModel(Record):
    """How the fork server loads a copy of the model, for subjects that use `run.model`."""

    loader: str
    """MODULE:NAME of a WorkerCopy, which is built from the two fields below."""
    folder: str
    settings: dict[str, Any]


class Model:
    """A model that is ready for calls. Only `generate` must be written."""

    device: str = "cpu"
    speedups: tuple[str, ...] = ()
    frame: tuple[str, ...] = ()
    """The text that it puts around each prompt. With none, an answer continues the prompt itself."""
    features: Reader | None = None
    """Its tokens and activations, with which a state is searched for lessons."""

    def generate(self, requests: Sequence[Request]) -> Sequence[Response]:
        raise NotImplementedError

    def log_likelihoods(
        self, requests: Sequence[Request], continuations: Sequence[Sequence[str]]
    ) -> Sequence[Sequence[Likelihood]]:
        """For each request, those of its continuations. It goes with the capability `logprobs`."""
        raise NotImplementedError

    def prepare(self, requests: Sequence[Request], sought: Sequence[str]) -> list[Sent]:
        """What the model would receive, for the guards. `sought` are texts to look for in latent banks."""
        if any(request.latent is not None for request in requests):
            raise ModelError("this back end takes no latent bank. Return an Ask with a prompt alone.")
        return [
            Sent(prompt=each.prompt, prefill=each.prefill, received=each.prompt + each.prefill) for each in requests
        ]

    def observe(self) -> CopyObservation | None:
        """Digests of its weights, at loading and now. It goes with the capability `weights`."""
        return None

    def state_fault(self, state: Mapping[str, Tensor], is_adapter: bool) -> str | None:
        """Why a learned state does not suit its condition."""
        return None

    def close(self) -> None:
        pass


class ModelBackend(Settings):
    """Pins and opens a model. Its fields are the keys under `model`. Only `pin` and `open` must be written."""

    version: ClassVar[int] = 1
    capabilities: ClassVar[tuple[str, ...]] = ()
    """Of `logprobs`, `latents` and `weights`. `troth check` refuses a plan that needs another."""

    id: Text
    """The model's name, as its back end knows it."""
    in_place_of: Text | None = None
    """The model that the study was registered with, if this one substitutes for it."""

    def pin(self, study: Path, plan: Plan, earlier: ModelPin | None) -> ModelPin:
        """What the freeze signs. `earlier` is the pin that an amendment replaces."""
        raise NotImplementedError

    def open(self, location: Path) -> Model:
        raise NotImplementedError

    def locate(self, study: Path, plan: Plan, pin: ModelPin | None, elsewhere: Path | None) -> Path:
        """What to give `open`, once the model is shown to be the pinned one. A rehearsal has no pin."""
        if pin and self.pin(elsewhere or study, plan, pin).digest != pin.digest:
            raise IntegrityError(Finding("model", "this is not the model that was frozen.", self.id))
        return elsewhere or study

    def as_pinned(self, pin: ModelPin) -> Self:
        """The back end to open, if the freeze fixed something that the contract does not say."""
        return self

    def worker_model(self, location: Path) -> WorkerModel | None:
        return None

    def describe(self) -> str:
        """How it answers, in whole sentences, for the report."""
        return ""

    @property
    def adapted_conditions(self) -> Sequence[str] | None:
        """The conditions that learn the model's adapter. None stands for all."""
        return ()

    def lint(self, plan: Plan) -> Iterable[Problem]:
        """Faults in the contract. A problem's location starts from `model`."""
        return ()
