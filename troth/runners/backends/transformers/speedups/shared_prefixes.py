"""Compute once what several prompts of a batch begin with."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from transformers import DynamicCache

from troth.runners.backends.transformers.latents import Layers, Prompt, model_inputs, unread
lazy from troth.runners.backends.transformers.watched_model import WatchedModel

_Places = tuple[int, ...]
_COST_OF_A_PASS = 16  # in tokens: however few it is given, the model reads all its weights


def shared_inputs(model: WatchedModel, prompts: Sequence[Prompt]) -> dict[str, Any]:
    """As `model_inputs`, with a cache that already holds the batch's first columns, where that saves work.

    All the padding stays on the left, so a short prompt has less in the cache than a long one.
    """
    if prompts[0].has_entries:
        return model_inputs(model, prompts, _read_ids)
    inputs, left = model_inputs(model, prompts), _best_cut(_places(prompts))
    return with_shared_cache(model, prompts, inputs, left) if left else inputs


def with_shared_cache(
    model: WatchedModel, prompts: Sequence[Prompt], inputs: dict[str, Any], left: int
) -> dict[str, Any]:
    """The prompts' `model_inputs`, and a cache of all but their last `left` columns."""
    rows = _places(prompts)
    owners = _owners(rows, left)
    heads = {
        owner: Prompt(
            prompts[owner].ids[: max(1, len(rows[owner]) - left - prompts[owner].width)], prompts[owner].latent
        )
        for owner in dict.fromkeys(owners)
    }
    mask = inputs["attention_mask"][:, :-left]
    longest, order = max(map(len, heads.values())), list(heads)
    row, start = mask.new_tensor([[order.index(owner), longest - len(heads[owner])] for owner in owners]).T[..., None]
    column = (start + mask.cumsum(1) - 1).clamp(min=0)
    cache: Any = DynamicCache()
    for index, layer in enumerate(_read(model, list(heads.values()))):
        keys, values = (part[row, :, column].masked_fill_(mask[..., None, None] == 0, 0) for part in layer)
        cache.update(keys.transpose(1, 2), values.transpose(1, 2), index)
    return inputs | {"cache": cache}


def _read(model: WatchedModel, prompts: Sequence[Prompt]) -> Layers:
    cache = model.network.base_model(**unread(shared_inputs(model, prompts)), use_cache=True).cache
    return [(layer.keys, layer.values) for layer in cache.layers]


def _read_ids(model: WatchedModel, ids: torch.Tensor, mask: torch.Tensor) -> Layers:
    """As `read_prompts`. A row with no tokens is given one, which its mask hides."""
    lengths = mask.sum(1).clamp(min=1).tolist()
    layers = _read(model, [Prompt(row[-length:], None) for row, length in zip(ids.tolist(), lengths, strict=True)])
    pad, padding = torch.nn.functional.pad, (0, 0, ids.shape[1] - max(lengths), 0)
    return [(pad(keys, padding), pad(values, padding)) for keys, values in layers]


def _places(prompts: Sequence[Prompt]) -> list[_Places]:
    """Each prompt's tokens, after a number below zero for each place of its bank."""
    banks: dict[str | None, int] = {}
    return [(-1 - banks.setdefault(prompt.key[1], len(banks)),) * prompt.width + prompt.key[0] for prompt in prompts]


def _owners(rows: Sequence[_Places], left: int) -> list[int]:
    """Once the last `left` places are cut off: for each row, one that begins with all of it and begins no other."""
    heads = [row[:-left] for row in rows]
    owners = list(range(len(rows)))
    for later, earlier in pairwise(sorted(owners, key=heads.__getitem__, reverse=True)):
        if heads[later][: len(heads[earlier])] == heads[earlier]:
            owners[earlier] = owners[later]
    return owners


def _common(first: _Places, second: _Places) -> int:
    """For rows in sorted order."""
    return next((at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other), len(first))


def _best_cut(rows: Sequence[_Places]) -> int | None:
    """How many of the last columns each row should compute for itself. None for all."""
    longest = max(map(len, rows))
    shared = ((_common(*pair), pair) for pair in pairwise(sorted(rows)))
    cuts = sorted({max(1, len(row) - common) for common, pair in shared for row in pair if common})
    savings = {left: (len(rows) - len(set(_owners(rows, left)))) * (longest - left) for left in cuts}
    return max((left for left in cuts if savings[left] > _COST_OF_A_PASS), key=savings.__getitem__, default=None)
