"""`run.loss`: the loss of some target texts, given Asks exactly as the referee would give them to the model."""

from collections.abc import Sequence

import torch

from troth.runners.backends.transformers.latents import Layers, Prompt, latent_fault, model_inputs, read_prompts
from troth.runners.backends.transformers.likelihood import likelihood_fault, summed_losses, token_ids
from troth.runners.backends.transformers.watched_model import WatchedModel
from troth.runners.workers.subject import Ask

_REMEMBERED_BATCHES = 4


class Loss:
    def __init__(self, model: WatchedModel) -> None:
        self.model = model
        self._fault = likelihood_fault(model)  # now, before the subject can put hooks or an adapter on it
        self._read: dict[object, Layers] = {}

    def __call__(self, asks: Sequence[Ask], targets: Sequence[str]) -> torch.Tensor:
        """For each Ask, the mean negative log-likelihood of its target's tokens. Gradients reach banks and adapters."""
        if self._fault:
            raise ValueError(self._fault)
        model = self.model
        latents = [None if ask.latent is None else torch.as_tensor(ask.latent) for ask in asks]
        prompts = [Prompt(model.encode(ask.prompt, ask.prefill), bank) for ask, bank in zip(asks, latents, strict=True)]
        wanted = token_ids(model, targets)
        if fault := next(filter(None, (latent_fault(model, bank) for bank in latents if bank is not None)), None):
            raise ValueError(fault)
        forms = {prompt.has_entries for prompt in prompts}
        if len(wanted) != len(prompts) or not all(map(len, wanted)) or len(forms) != 1:
            raise ValueError("run.loss needs a target of some text for each Ask, and KV entries in all Asks or none.")
        limit = model.positions
        if limit and any(len(prompt) + len(ids) - 1 > limit for prompt, ids in zip(prompts, wanted, strict=True)):
            raise ValueError(f"an Ask and its target do not fit the model's {limit:,} positions.")

        is_adapted = hasattr(model.network, "peft_config")  # so each step changes what it makes of the prompt
        inputs = model_inputs(model, prompts, read_prompts if is_adapted else self._read_once)
        return summed_losses(model, inputs, wanted) / torch.tensor(list(map(len, wanted)))

    def _read_once(self, model: WatchedModel, ids: torch.Tensor, mask: torch.Tensor) -> Layers:
        """KV entries do not change what the model made of the prompt, so each step of training can reuse it."""
        key = (ids.shape, ids.numpy().tobytes(), mask.numpy().tobytes())
        if key not in self._read:
            if len(self._read) >= _REMEMBERED_BATCHES:
                del self._read[next(iter(self._read))]
            with torch.no_grad():
                self._read[key] = read_prompts(model, ids, mask)
        return self._read[key]
