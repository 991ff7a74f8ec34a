"""Greedy generation in batches, from token ids and latent banks."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from troth.runners.model import WatchedModel


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    latent: torch.Tensor | None
    """Width x hidden size, before the first token."""

    def __len__(self) -> int:
        return len(self.ids) + (0 if self.latent is None else len(self.latent))


def generate(model: WatchedModel, prompts: Sequence[Prompt]) -> list[str]:
    """Batches depend on these prompts alone, so neither a resumed run nor more workers can change an output."""
    by_length = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    outputs: dict[int, str] = {}
    for start in range(0, len(prompts), model.spec.batch_size):
        batch = by_length[start : start + model.spec.batch_size]
        outputs.update(zip(batch, _generate_batch(model, [prompts[index] for index in batch]), strict=True))
    return [outputs[index] for index in range(len(prompts))]


@torch.inference_mode()
def _generate_batch(model: WatchedModel, prompts: Sequence[Prompt]) -> list[str]:
    device, length = model.embeddings.weight.device, max(map(len, prompts))
    # Padding and latent places repeat the first token, which leaves a repetition penalty as it is for the prompt alone.
    ids = torch.tensor([prompt.ids[:1] * (length - len(prompt.ids)) + prompt.ids for prompt in prompts], device=device)
    starts = torch.tensor([length - len(prompt) for prompt in prompts], device=device)
    inputs = {"input_ids": ids, "attention_mask": (torch.arange(length, device=device) >= starts[:, None]).long()}
    if any(prompt.latent is not None for prompt in prompts):
        inputs["inputs_embeds"] = embedded = model.embeddings(ids)
        for row, prompt in zip(embedded, prompts, strict=True):
            if prompt.latent is not None:
                row[length - len(prompt) : length - len(prompt.ids)] = prompt.latent
    sequences = model.network.generate(
        **inputs,
        max_new_tokens=model.spec.max_new_tokens,
        do_sample=False,
        num_beams=1,
        num_return_sequences=1,
        return_dict_in_generate=False,
        pad_token_id=model.tokenizer.pad_token_id or 0,
    )
    ends = model.network.generation_config.eos_token_id
    ends = set(ends) if isinstance(ends, list) else {ends}
    texts = []
    for tokens in sequences[:, length:].tolist():
        end = next((index + 1 for index, token in enumerate(tokens) if token in ends), len(tokens))
        texts.append(model.tokenizer.decode(tokens[:end], skip_special_tokens=True))
    return texts
