"""Put a cell's Asks to the referee's own model, and record what it received."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from troth.contracts.schema import ModelSpec
from troth.phases.probe.spec import Choices
from troth.records.evidence import Likelihoods, Sent
from troth.records.tensors import Tensor
from troth.runners.backends.transformers.features import FeatureExtractor
from troth.runners.backends.transformers.generation import Remembered, generate
from troth.runners.backends.transformers.latents import Prompt, latent_fault
from troth.runners.backends.transformers.likelihood import log_likelihoods, token_ids
from troth.runners.backends.transformers.watched_model import WatchedModel
from troth.runners.workers.wire import Asked

if TYPE_CHECKING:
    from troth.runners.backends.transformers.adapters import Lora

_REMEMBERED_CELLS = 16
_REMEMBERED_OUTPUTS = 100_000

State = Mapping[str, Tensor]
"""The adapter that answers. Empty for the model alone."""


class UnfitError(Exception):
    """A prompt, a choice or an adapter that the model cannot take."""


def lora_of(model: WatchedModel) -> "Lora | None":
    """Raises UsageError where the contract's adapter does not fit the model."""
    if model.spec.adapter is None:
        return None
    from troth.runners.backends.transformers.adapters import Lora  # peft is optional

    return Lora(model.network, model.spec.adapter)


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class TransformersModel:
    """The copy that answers. No study code ever runs in its process."""

    def __init__(self, folder: Path, spec: ModelSpec) -> None:
        self.watched = WatchedModel(folder, spec, best_device())
        self.reader = FeatureExtractor(self.watched)
        self.lora = lora_of(self.watched)
        self._outputs: dict[object, Remembered] = {}
        self._likelihoods: dict[object, list[float]] = {}

    @property
    def device(self) -> str:
        return torch.cuda.get_device_name() if best_device() == "cuda" else "cpu"

    def prepare(
        self, asks: Sequence[Asked], tensors: dict[str, Tensor], banned: Sequence[str], is_adapted: bool = False
    ) -> tuple[list[Prompt], list[Sent]]:
        model = self.watched
        latents = {name: torch.tensor(tensor.values, dtype=torch.float32) for name, tensor in tensors.items()}
        fitting = {name: bank for name, bank in latents.items() if not latent_fault(model, bank)}
        tokens = dict(zip(fitting, self.reader.latent_tokens(list(fitting.values()), banned), strict=True))
        prompts = [Prompt(model.encode(ask.prompt, ask.prefill), latents.get(ask.latent or "")) for ask in asks]
        return prompts, [
            Sent(
                prompt=ask.prompt,
                prefill=ask.prefill,
                received=model.as_received(prompt.ids),
                latent_shape=None if prompt.latent is None else tuple(prompt.latent.shape),
                latent_tokens=tokens.get(ask.latent or "", ()),
                adapted=is_adapted,
            )
            for ask, prompt in zip(asks, prompts, strict=True)
        ]

    def state_fault(self, state: State, is_adapter: bool) -> str | None:
        """Why a learned state does not suit its condition. An empty one is the model alone."""
        if self.lora is None or not state:
            return None
        if is_adapter:
            return self.lora.fault(state)
        if self.lora.holds_any(state):
            return "it returned LoRA tensors, and the adapter's `conditions` do not name it. Return {} for no adapter."
        return None

    def fault(self, prompt: Prompt, answer_tokens: int | None = None) -> str | None:
        """Why the model cannot take a prompt."""
        model, latent = self.watched, prompt.latent
        if not prompt.ids:
            return "an Ask's prompt has no tokens."
        if latent is not None and (fault := latent_fault(model, latent)):
            return fault
        room = model.positions
        if room and len(prompt) + (answer_tokens or model.spec.max_new_tokens) > room:
            return f"a prompt of {len(prompt):,} tokens and its answer do not fit the model's {room:,} positions."
        return None

    def answer(self, prompts: Sequence[Prompt], adapter: State) -> list[str]:
        if fault := next(filter(None, map(self.fault, prompts)), None):
            raise UnfitError(fault)
        while sum(map(len, self._outputs.values())) > _REMEMBERED_OUTPUTS:
            del self._outputs[next(iter(self._outputs))]
        with self._wearing(adapter):
            return generate(self.watched, prompts, self._outputs.setdefault(_identity(adapter), {}))

    def weigh(
        self, prompts: Sequence[Prompt], adapter: State, choices: Choices, offered: Sequence[Sequence[str]]
    ) -> list[Likelihoods]:
        """Each item's choices, by log-likelihood."""
        texts = list(dict.fromkeys(text for own in offered for text in own))
        spelt = {text: choices.before + text + choices.after for text in texts}
        ids = dict(zip(texts, token_ids(self.watched, list(spelt.values())), strict=True))
        if not all(ids.values()):
            raise UnfitError("the model's tokenizer gives a choice no tokens.")
        pairs = [(prompt, ids[text]) for prompt, own in zip(prompts, offered, strict=True) for text in own]
        faults = (
            self.fault(prompt, max(len(ids[t]) for t in own)) for prompt, own in zip(prompts, offered, strict=True)
        )
        if fault := next(filter(None, faults), None):
            raise UnfitError(fault)
        # Whole cells only: a number's last digits depend on its batch.
        key = (_identity(adapter), *((prompt.key, *target) for prompt, target in pairs))
        if key not in self._likelihoods:
            if len(self._likelihoods) >= _REMEMBERED_CELLS:
                del self._likelihoods[next(iter(self._likelihoods))]
            with self._wearing(adapter):
                self._likelihoods[key] = log_likelihoods(self.watched, pairs)
        values = iter(self._likelihoods[key])

        def normalised(value: float, text: str) -> float | None:
            length = {"none": 1, "tokens": len(ids[text]), "characters": len(spelt[text])}[choices.normalise]
            return value / length if math.isfinite(value) else None

        return [{text: normalised(next(values), text) for text in own} for own in offered]

    def _wearing(self, adapter: State) -> AbstractContextManager[None]:
        if not (self.lora and adapter):
            return nullcontext()
        if fault := self.lora.fault(adapter):
            raise UnfitError(fault)
        return self.lora.applied(adapter)


def _identity(adapter: State) -> tuple[tuple[str, str], ...]:
    return tuple((name, tensor.digest) for name, tensor in adapter.items())
