"""Find the speed-ups that reproduce the logits which plain transformers gave when the model was loaded."""

from __future__ import annotations

from contextlib import nullcontext

import torch

from troth.runners.backends.transformers.batching_capabilities import has_logits_processors, has_plain_cache
from troth.runners.backends.transformers.latents import Prompt, model_inputs, positions, unread
from troth.runners.backends.transformers.speedups import ONEDNN_LINEAR, PREALLOCATED_KV_CACHE, SHARED_PREFIXES
from troth.runners.backends.transformers.speedups.onednn_linear import onednn_layers, onednn_linear
from troth.runners.backends.transformers.speedups.preallocated_kv_cache import matches_plain_cache, preallocate
from troth.runners.backends.transformers.speedups.shared_prefixes import with_shared_cache
lazy from troth.runners.backends.transformers.watched_model import WatchedModel

_UNCACHED_COLUMNS = 2


def passing_speedups(model: WatchedModel) -> tuple[str, ...]:
    """All that suit the model are tried at once, in two short forward passes. If that fails, they are added singly."""
    can_cache = model.kv_layout is not None and has_plain_cache(model.network)
    suits = {
        ONEDNN_LINEAR: bool(onednn_layers(model.network)),
        SHARED_PREFIXES: can_cache,
        PREALLOCATED_KV_CACHE: can_cache and not has_logits_processors(model.network),
    }
    candidates = tuple(name for name in suits if suits[name])
    if not candidates or _passes(model, candidates):
        return candidates
    passing: tuple[str, ...] = ()
    for name in candidates:
        if _passes(model, (*passing, name)):
            passing += (name,)
    return passing


@torch.no_grad()
def _passes(model: WatchedModel, speedups: tuple[str, ...]) -> bool:
    try:
        if PREALLOCATED_KV_CACHE in speedups and not matches_plain_cache():
            return False
        with onednn_linear(model.network) if ONEDNN_LINEAR in speedups else nullcontext():
            if speedups == (ONEDNN_LINEAR,):
                errors = model.network(input_ids=model.canary_ids()).logits - model.canary_logits
            else:
                errors = _errors_with_a_cache(model, speedups)
        return bool(errors.abs().mean() <= model.rounding)
    except Exception:  # whatever a release of torch or transformers makes of a speed-up
        return False


def _errors_with_a_cache(model: WatchedModel, speedups: tuple[str, ...]) -> torch.Tensor:
    """A batch of the canary, and of the canary with padding in place of its last token."""
    ids = model.canary_ids()[0].tolist()
    prompts = [Prompt(ids, None), Prompt(ids[:-1], None)]
    inputs = model_inputs(model, prompts)
    if SHARED_PREFIXES in speedups:
        inputs = with_shared_cache(model, prompts, inputs, _UNCACHED_COLUMNS)
    else:
        first, mask = (inputs[name][:, :-_UNCACHED_COLUMNS] for name in ("input_ids", "attention_mask"))
        read = model.network.base_model(first, attention_mask=mask, position_ids=positions(mask), use_cache=True)
        inputs["cache"] = read.cache
    if PREALLOCATED_KV_CACHE in speedups:
        preallocate(inputs["cache"])
    logits: torch.Tensor = model.network(**unread(inputs), use_cache=True).logits
    expected = [model.canary_logits[0, : len(prompt)][-_UNCACHED_COLUMNS:] for prompt in prompts]
    return logits - torch.stack(expected)
