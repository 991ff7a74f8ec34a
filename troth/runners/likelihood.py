"""The log-likelihood of texts that follow prompts. Choices and `run.loss` both go through here."""

from collections.abc import Sequence
from typing import Any

import torch

from troth.runners.generation import batches
from troth.runners.kernels import quick_linear
from troth.runners.latents import Prompt, model_inputs, unread
from troth.runners.model import WatchedModel
from troth.runners.prefixes import shared_inputs
from troth.runners.traits import traits_of


def token_ids(model: WatchedModel, texts: Sequence[str]) -> list[list[int]]:
    """Apart from the prompt, as generated tokens are."""
    return list(model.tokenizer(list(texts), add_special_tokens=False, verbose=False).input_ids)


def summed_losses(model: WatchedModel, inputs: dict[str, Any], targets: Sequence[list[int]]) -> torch.Tensor:
    """For each row of `model_inputs`, the negative log-likelihood of all its target's tokens."""
    mask = inputs["attention_mask"]
    labels = torch.nn.utils.rnn.pad_sequence(list(map(mask.new_tensor, targets)), batch_first=True, padding_value=-100)
    fed = labels[:, :-1].clamp(min=0)
    longer = inputs | {"attention_mask": torch.cat([mask, torch.ones_like(fed)], 1)}
    longer["input_ids"] = torch.cat([inputs["input_ids"], fed], 1)
    if "inputs_embeds" in inputs:
        longer["inputs_embeds"] = torch.cat([inputs["inputs_embeds"], model.embeddings(fed)], 1)
    step = unread(longer)
    if model.positions:  # the padding of a short target can run past the end of the table
        step["position_ids"] = step["position_ids"].clamp(max=model.positions - 1)
    output = model.network(**step, use_cache="cache" in inputs, logits_to_keep=labels.shape[1])
    logits = output.logits[:, -labels.shape[1] :].float().flatten(0, 1)
    return torch.nn.functional.cross_entropy(logits, labels.flatten(), reduction="none").view_as(labels).sum(1)


@torch.inference_mode()
def log_likelihoods(model: WatchedModel, pairs: Sequence[tuple[Prompt, list[int]]]) -> list[float]:
    """Batches depend on these pairs alone, and an identical pair is computed once."""
    traits, keys = traits_of(model), [(prompt.key, tuple(target)) for prompt, target in pairs]
    distinct = list(dict(zip(keys, pairs, strict=True)).items())
    values: dict[object, float] = {}
    for batch in batches(model, [prompt for _, (prompt, _) in distinct], traits):
        prompts, targets = zip(*(distinct[index][1] for index in batch), strict=True)
        with quick_linear(model.network):
            inputs = (shared_inputs if traits.shares_prefixes else model_inputs)(model, prompts)
            losses = summed_losses(model, inputs, targets).tolist()
        values |= {distinct[index][0]: -loss for index, loss in zip(batch, losses, strict=True)}
    return [values[key] for key in keys]
