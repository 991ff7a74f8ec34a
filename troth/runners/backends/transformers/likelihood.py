"""The log-likelihood of texts that follow prompts. Choices and `run.loss` both go through here."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from troth.runners.backends.transformers.batching_capabilities import batching_capabilities
from troth.runners.backends.transformers.generation import batch_inputs, batches
from troth.runners.backends.transformers.latents import Prompt, unread
from troth.runners.backends.transformers.watched_model import WatchedModel


def token_ids(model: WatchedModel, texts: Sequence[str], anchor: str = "") -> list[list[int]]:
    """Apart from the prompt, as generated tokens are. Each is spelt as it would be after `anchor`."""
    spell = partial(model.tokenizer, add_special_tokens=False, verbose=False)
    start, *anchored = spell([anchor, *(anchor + text for text in texts)]).input_ids
    return [
        ids[len(start) :] if ids[: len(start)] == start else spell(text).input_ids
        for text, ids in zip(texts, anchored, strict=True)
    ]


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
    capabilities, keys = batching_capabilities(model), [(prompt.key, tuple(target)) for prompt, target in pairs]
    groups: dict[int, list[tuple[object, Prompt, list[int]]]] = defaultdict(list)
    for key, (prompt, target) in dict(zip(keys, pairs, strict=True)).items():
        groups[0 if capabilities.has_fixed_rotations else len(target)].append((key, prompt, target))
    values: dict[object, float] = {}
    for group in groups.values():
        for batch in batches(model, [prompt for _, prompt, _ in group], capabilities):
            batch_keys, prompts, targets = zip(*(group[index] for index in batch), strict=True)
            with model.fast_linear_layers():
                losses = summed_losses(model, batch_inputs(model, prompts, capabilities), targets)
            values.update(zip(batch_keys, (-losses).tolist(), strict=True))
    return [values[key] for key in keys]


@torch.inference_mode()
def choices_fault(model: WatchedModel) -> str | None:
    """Why the model cannot score choices: one pass must give a text the likelihood that it has token by token."""
    ids = model.canary_ids()
    first, *rest = ids[0].tolist()
    ends = range(1, len(rest) + 1)
    steps = [model.network(input_ids=ids[:, :end]).logits[0, -1].float().log_softmax(0)[ids[0, end]] for end in ends]
    at_once = log_likelihoods(model, [(Prompt([first], None), rest[:end]) for end in ends])
    gaps = torch.stack(steps).cumsum(0).cpu() - torch.tensor(at_once)
    if gaps.abs().max() <= len(rest) * model.rounding:
        return None
    return (
        f'"{model.spec.id}" sees later tokens, or counts positions in a way of its own, so the likelihoods of '
        "`choices` would be wrong, and so would `run.loss`. Use a causal model."
    )


def likelihood_fault(model: WatchedModel) -> str | None:
    """As `choices_fault`, at no cost for a model that loading has shown to be causal."""
    return None if model.looks_only_back or not model.spec.rules.refuses_bidirectional else choices_fault(model)
