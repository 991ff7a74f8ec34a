"""`run.loss`: the loss of some target texts, given Asks exactly as the referee would give them to the model."""

from collections.abc import Sequence

import torch

from troth.contracts.subject import Ask
from troth.runners.latents import Layers, Prompt, latent_fault, model_inputs, positions, read_prompts
from troth.runners.model import WatchedModel

_REMEMBERED_BATCHES = 4


class Loss:
    def __init__(self, model: WatchedModel) -> None:
        self.model = model
        self._read: dict[object, Layers] = {}

    def __call__(self, asks: Sequence[Ask], targets: Sequence[str]) -> torch.Tensor:
        """For each Ask, the mean negative log-likelihood of its target's tokens. Gradients reach the latent banks."""
        model = self.model
        latents = [None if ask.latent is None else torch.as_tensor(ask.latent) for ask in asks]
        prompts = [Prompt(model.encode(ask.prompt, ask.prefill), own) for ask, own in zip(asks, latents, strict=True)]
        wanted = [torch.tensor(ids) for ids in model.tokenizer(list(targets), add_special_tokens=False).input_ids]
        if fault := next(filter(None, (latent_fault(model, own) for own in latents if own is not None)), None):
            raise ValueError(fault)
        if len(wanted) != len(prompts) or not all(map(len, wanted)) or len({own.has_entries for own in prompts}) != 1:
            raise ValueError("run.loss needs a target of some text for each Ask, and KV entries in all Asks or none.")

        inputs = model_inputs(model, prompts, self._read_once)
        labels = torch.nn.utils.rnn.pad_sequence(wanted, batch_first=True, padding_value=-100)
        fed = labels[:, :-1].clamp(min=0)
        cached = inputs["cache"].get_seq_length() if "cache" in inputs else 0
        asked = (
            inputs["inputs_embeds"] if "inputs_embeds" in inputs else model.embeddings(inputs["input_ids"][:, cached:])
        )
        mask = torch.cat([inputs["attention_mask"], torch.ones_like(fed)], 1)
        logits = model.network(
            inputs_embeds=torch.cat([asked, model.embeddings(fed)], 1),
            attention_mask=mask,
            position_ids=positions(mask)[:, cached:],
            cache=inputs.get("cache"),
            use_cache=bool(cached),
            logits_to_keep=labels.shape[1],
        ).logits[:, -labels.shape[1] :]
        losses = torch.nn.functional.cross_entropy(logits.float().flatten(0, 1), labels.flatten(), reduction="none")
        return losses.view_as(labels).sum(1) / (labels >= 0).sum(1)

    def _read_once(self, model: WatchedModel, ids: torch.Tensor, mask: torch.Tensor) -> Layers:
        """KV entries do not change what the model made of the prompt, so each step of training can reuse it."""
        key = (ids.shape, ids.numpy().tobytes(), mask.numpy().tobytes())
        if key not in self._read:
            if len(self._read) >= _REMEMBERED_BATCHES:
                del self._read[next(iter(self._read))]
            self._read[key] = read_prompts(model, ids, mask)
        return self._read[key]
