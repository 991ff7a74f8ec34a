"""The referee's own copy of a model: what it receives, generates and finds likely."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from weakref import WeakKeyDictionary

import torch

from troth.records.calls import Response, Sent
from troth.records.observations import CopyObservation
from troth.records.plan import Plan
from troth.records.tensors import Tensor
from troth.runners.backends.base import ContextError, Likelihood, Model, ModelError, Request
from troth.runners.backends.transformers.features import FeatureExtractor
from troth.runners.backends.transformers.files import model_error
from troth.runners.backends.transformers.generation import Remembered, generate
from troth.runners.backends.transformers.latents import Prompt, latent_fault
from troth.runners.backends.transformers.likelihood import choices_fault, likelihood_fault, log_likelihoods, token_ids
from troth.runners.backends.transformers.settings import TransformersSettings
from troth.runners.backends.transformers.watched_model import WatchedModel
lazy from troth.runners.backends.transformers.adapters import Lora

_REMEMBERED_CELLS = 16
_REMEMBERED_OUTPUTS = 100_000

State = Mapping[str, Tensor]
"""The adapter that answers. Empty for the model alone."""


def lora_of(model: WatchedModel) -> Lora | None:
    """Raises UsageError where the contract's adapter does not fit the model."""
    if model.spec.adapter is None:
        return None
    return Lora(model.network, model.spec.adapter)


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def checked_model(folder: Path, spec: TransformersSettings, plan: Plan) -> WatchedModel:
    """Raises UsageError if the model does not suit the contract."""
    model = WatchedModel(folder, spec, "cpu")
    lora_of(model)
    if any("logprobs" in phase.needs for phase in plan.phases.values()):
        _refuse(choices_fault(model))
    if any(phase.scores_answers or phase.calls == "model" for phase in plan.phases.values()):
        _refuse(_generation_fault(model))
    return model


def _generation_fault(model: WatchedModel) -> str | None:
    if model.spec.rules.refuses_bidirectional and model.sees_later_tokens():
        return (
            f'"{model.spec.id}" is bidirectional: it sees later tokens, and does not predict them. Use a causal model.'
        )
    return None


def _refuse(fault: str | None) -> None:
    if fault:
        raise model_error(fault)


class TransformersModel(Model):
    """The copy that answers. No study code ever runs in its process."""

    features: FeatureExtractor

    def __init__(self, folder: Path, spec: TransformersSettings) -> None:
        self.watched = WatchedModel(folder, spec, best_device())
        self.device = torch.cuda.get_device_name() if best_device() == "cuda" else "cpu"
        self.frame, self.speedups = self.watched.frame, self.watched.speedups
        self.features = FeatureExtractor(self.watched)
        # A rehearsal has had no freeze to refuse the model.
        self._generation_fault, self._likelihood_fault = _generation_fault(self.watched), likelihood_fault(self.watched)
        self.lora = lora_of(self.watched)
        self._prompts: WeakKeyDictionary[Request, Prompt] = WeakKeyDictionary()
        self._outputs: dict[object, Remembered] = {}
        self._likelihoods: dict[object, list[float]] = {}

    def close(self) -> None:
        """Its modules form cycles. This frees the weights, and takes far less time than a collection."""
        self.watched.network.to("meta")

    def observe(self) -> CopyObservation:
        return self.watched.observe()

    def _encoded(self, requests: Sequence[Request]) -> list[Prompt]:
        """Each request is tokenised once, and requests that share a latent bank share its tensor."""
        new = [request for request in requests if request not in self._prompts]
        shared = {id(request.latent): request.latent for request in new if request.latent is not None}
        banks = {key: torch.tensor(latent.values, dtype=torch.float32) for key, latent in shared.items()}
        for request in new:
            ids = self.watched.encode(request.prompt, request.prefill)
            self._prompts[request] = Prompt(ids, banks.get(id(request.latent)), request.is_complete)
        return [self._prompts[request] for request in requests]

    def prepare(self, requests: Sequence[Request], sought: Sequence[str]) -> list[Sent]:
        prompts = self._encoded(requests)
        banks = {id(prompt.latent): prompt.latent for prompt in prompts if prompt.latent is not None}
        fitting = {key: bank for key, bank in banks.items() if not latent_fault(self.watched, bank)}
        tokens = dict(zip(fitting, self.features.latent_tokens(list(fitting.values()), sought), strict=True))
        return [
            Sent(
                prompt=request.prompt,
                prefill=request.prefill,
                received=self.watched.as_received(prompt.ids),
                latent_shape=None if prompt.latent is None else tuple(prompt.latent.shape),
                latent_tokens=tokens.get(id(prompt.latent), ()),
                adapted=bool(request.adapter),
            )
            for request, prompt in zip(requests, prompts, strict=True)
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

    def _require_fit(self, prompts: Sequence[Prompt], answers: Sequence[int]) -> None:
        """Raises ModelError unless the model can take each prompt, with an answer of so many tokens."""
        model = self.watched
        for index, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
            if not prompt.ids:
                raise ModelError("an Ask's prompt has no tokens.")
            if prompt.latent is not None and (fault := latent_fault(model, prompt.latent)):
                raise ModelError(fault)
            if model.positions and len(prompt) + answer > model.positions:
                raise ContextError(index, model.positions, len(prompt), answer)

    def generate(self, requests: Sequence[Request]) -> list[Response]:
        _refuse(self._generation_fault)
        prompts, adapter = self._encoded(requests), requests[0].adapter
        self._require_fit(prompts, [self.watched.spec.max_new_tokens or each.least_room for each in requests])
        while sum(map(len, self._outputs.values())) > _REMEMBERED_OUTPUTS:
            del self._outputs[next(iter(self._outputs))]
        remembered = {} if requests[0].is_timed else self._outputs.setdefault(_identity(adapter), {})
        with self._wearing(adapter):
            outputs = generate(self.watched, prompts, remembered)
        return [
            Response(
                text=output.text,
                cut=output.is_cut,
                usage={"prompt_tokens": len(prompt), "answer_tokens": output.tokens},
            )
            for output, prompt in zip(outputs, prompts, strict=True)
        ]

    def log_likelihoods(
        self, requests: Sequence[Request], continuations: Sequence[Sequence[str]]
    ) -> list[list[Likelihood]]:
        _refuse(self._likelihood_fault)
        prompts, adapter = self._encoded(requests), requests[0].adapter
        targets = self._targets(requests, continuations)
        if not all(map(all, targets)):
            raise ModelError("the model's tokenizer gives a choice no tokens.")
        self._require_fit(prompts, [max(map(len, row)) for row in targets])
        pairs = [(prompt, target) for prompt, row in zip(prompts, targets, strict=True) for target in row]
        # Whole cells only: a number's last digits depend on its batch.
        key = (_identity(adapter), *((prompt.key, *target) for prompt, target in pairs))
        if key not in self._likelihoods:
            if len(self._likelihoods) >= _REMEMBERED_CELLS:
                del self._likelihoods[next(iter(self._likelihoods))]
            with self._wearing(adapter):
                self._likelihoods[key] = log_likelihoods(self.watched, pairs)
        values = iter(self._likelihoods[key])
        return [[Likelihood(next(values), len(target)) for target in row] for row in targets]

    def _targets(self, requests: Sequence[Request], continuations: Sequence[Sequence[str]]) -> list[list[list[int]]]:
        """Each distinct text is tokenised once. One that opens the model's turn continues nothing."""
        anchors = ["" if self.frame and not request.prefill else self.watched.spec.rules.anchor for request in requests]
        asked = list(zip(anchors, continuations, strict=True))
        ids = {}
        for anchor in set(anchors):
            distinct = list({text for used, texts in asked if used == anchor for text in texts})
            ids[anchor] = dict(zip(distinct, token_ids(self.watched, distinct, anchor), strict=True))
        return [[ids[anchor][text] for text in texts] for anchor, texts in asked]

    def _wearing(self, adapter: State) -> AbstractContextManager[None]:
        if not (self.lora and adapter):
            return nullcontext()
        if fault := self.lora.fault(adapter):
            raise ModelError(fault)
        return self.lora.applied(adapter)


def _identity(adapter: State) -> tuple[tuple[str, str], ...]:
    return tuple((name, tensor.digest) for name, tensor in adapter.items())
