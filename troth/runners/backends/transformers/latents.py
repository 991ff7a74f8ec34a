"""Give the model a batch of prompts with their latent banks. Generation and `run.loss` both go through here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from transformers import DynamicCache

from troth.runners.backends.torch_watch.digests import digest_tensor
lazy from troth.runners.backends.transformers.watched_model import WatchedModel

Layers = list[tuple[torch.Tensor, torch.Tensor]]
"""Keys and values, each batch x heads x places x head size."""

KV_DIMENSIONS = 4


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    latent: torch.Tensor | None
    """Soft embeddings (width x hidden size) stand before the first token. KV entries (layers x 2 x width x size)
    stand before the last, so that only the answer attends to them."""
    is_complete: Callable[[str], bool] | None = None

    @cached_property
    def key(self) -> tuple[tuple[int, ...], str | None]:
        """Equal for prompts that give the model the same."""
        return tuple(self.ids), None if self.latent is None else digest_tensor(self.latent)

    @property
    def width(self) -> int:
        return 0 if self.latent is None else self.latent.shape[-2]

    @property
    def has_entries(self) -> bool:
        return self.latent is not None and self.latent.ndim == KV_DIMENSIONS

    def __len__(self) -> int:
        return len(self.ids) + self.width


def latent_fault(model: WatchedModel, latent: torch.Tensor) -> str | None:
    """Why the model cannot take a bank."""
    layout = model.kv_layout
    is_soft = latent.shape[1:] == (model.hidden_size,)
    is_kv = latent.ndim == KV_DIMENSIONS and latent.shape[1] == 2 and (len(latent), latent.shape[3]) == layout
    if not (is_soft or is_kv) or not latent.shape[-2]:
        entries = f", or {layout[0]} x 2 x width x {layout[1]} as KV entries" if layout else ""
        return f"a latent bank must be width x {model.hidden_size}{entries}, but one has shape {list(latent.shape)}."
    return None if latent.to(model.embeddings.weight.dtype).isfinite().all() else "a latent bank holds NaN or infinity."


def positions(mask: torch.Tensor) -> torch.Tensor:
    return (mask.cumsum(1) - 1).clamp(min=0)


def unread(inputs: dict[str, Any]) -> dict[str, Any]:
    """From `model_inputs`, the arguments of one forward pass over what their cache does not hold."""
    mask, cache = inputs["attention_mask"], inputs.get("cache")
    start = 0 if cache is None else cache.get_seq_length()
    given = "inputs_embeds" if "inputs_embeds" in inputs else "input_ids"
    places = {given: inputs[given][:, start:], "position_ids": positions(mask)[:, start:]}
    return places | {"attention_mask": mask, "cache": cache}


def read_prompts(model: WatchedModel, ids: torch.Tensor, mask: torch.Tensor) -> Layers:
    cache: Any = DynamicCache()
    model.network.base_model(ids, attention_mask=mask, position_ids=positions(mask), cache=cache, use_cache=True)
    return [(layer.keys, layer.values) for layer in cache.layers]


def model_inputs(
    model: WatchedModel,
    prompts: Sequence[Prompt],
    read: Callable[[WatchedModel, torch.Tensor, torch.Tensor], Layers] = read_prompts,
) -> dict[str, Any]:
    """Arguments for `generate`, padded on the left. Either all the prompts have KV entries, or none has."""
    device, length = model.embeddings.weight.device, max(map(len, prompts))

    def mask_of(lengths: list[int], longest: int) -> torch.Tensor:
        return (torch.arange(longest, 0, -1, device=device) <= torch.tensor(lengths, device=device)[:, None]).long()

    # Padding and latent places repeat the first token, which leaves a repetition penalty as it is for the prompt alone.
    def padded(longest: int) -> torch.Tensor:
        rows = [prompt.ids[:1] * (longest - len(prompt.ids)) + prompt.ids for prompt in prompts]
        return torch.tensor(rows, device=device)

    if not prompts[0].has_entries:
        ids = padded(length)
        inputs = {"input_ids": ids, "attention_mask": mask_of(list(map(len, prompts)), length)}
        if any(prompt.latent is not None for prompt in prompts):
            inputs["inputs_embeds"] = embedded = model.embeddings(ids).clone()
            for row, prompt in enumerate(prompts):
                if prompt.latent is not None:
                    embedded[row, length - len(prompt) : length - len(prompt.ids)] = prompt.latent
        return inputs

    # One place more than the longest prompt needs, so that a prompt of one token still has something before it.
    ids = padded(max(len(prompt.ids) for prompt in prompts) + 1)
    mask = mask_of([len(prompt.ids) for prompt in prompts], ids.shape[1])
    width = max(prompt.width for prompt in prompts)
    banks = [
        torch.nn.functional.pad(prompt.latent, (0, 0, width - prompt.width, 0))
        for prompt in prompts
        if prompt.latent is not None
    ]
    entries = torch.stack(banks).to(device, model.embeddings.weight.dtype)
    cache: Any = DynamicCache()
    for index, layer in enumerate(read(model, ids[:, :-1], mask[:, :-1])):
        added = torch.unflatten(entries[:, index], -1, (layer[0].shape[1], -1)).transpose(2, 3)
        cache.update(torch.cat([layer[0], added[:, 0]], 2), torch.cat([layer[1], added[:, 1]], 2), index)
    entries_mask = mask_of([prompt.width for prompt in prompts], width)
    return {
        "input_ids": torch.cat([ids[:, :-1], ids[:, :1].expand(-1, width), ids[:, -1:]], 1),
        "attention_mask": torch.cat([mask[:, :-1], entries_mask, mask[:, -1:]], 1),
        "cache": cache,
    }
