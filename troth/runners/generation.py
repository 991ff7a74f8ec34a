"""Greedy generation in batches, from token ids and latent banks."""

from collections.abc import Sequence
from itertools import groupby, islice

import torch

from troth.runners.latents import Prompt, model_inputs
from troth.runners.model import WatchedModel


def generate(model: WatchedModel, prompts: Sequence[Prompt]) -> list[str]:
    """Batches depend on these prompts alone, so neither a resumed run nor more workers can change an output."""
    in_order = sorted(range(len(prompts)), key=lambda index: (prompts[index].has_entries, len(prompts[index])))
    outputs: dict[int, str] = {}
    # Padding would count towards a least length, so a model that has one gets batches with none.
    unpadded = bool(model.network.generation_config.min_length)
    for _, group in groupby(in_order, lambda index: (prompts[index].has_entries, unpadded and len(prompts[index]))):
        while batch := list(islice(group, model.spec.batch_size)):
            outputs.update(zip(batch, _generate_batch(model, [prompts[index] for index in batch]), strict=True))
    return [outputs[index] for index in range(len(prompts))]


@torch.inference_mode()
def _generate_batch(model: WatchedModel, prompts: Sequence[Prompt]) -> list[str]:
    inputs = model_inputs(model, prompts)
    # Answers that have ended are fed padding, and a tokenizer can add a pad token that the model has no embedding for.
    pad = model.tokenizer.pad_token_id or 0
    sequences = model.network.generate(
        **inputs,
        max_new_tokens=model.spec.max_new_tokens,
        do_sample=False,
        num_beams=1,
        num_return_sequences=1,
        return_dict_in_generate=False,
        pad_token_id=pad if pad < len(model.embeddings.weight) else 0,
    )
    ends = model.network.generation_config.eos_token_id
    ends = set(ends) if isinstance(ends, list) else {ends}
    texts = []
    for tokens in sequences[:, inputs["input_ids"].shape[1] :].tolist():
        end = next((index + 1 for index, token in enumerate(tokens) if token in ends), len(tokens))
        texts.append(model.tokenizer.decode(tokens[:end], skip_special_tokens=True))
    return texts
