"""Which short cuts leave a model's outputs as plain transformers gives them. Whatever is unknown gets none."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache, GenerationMixin
from transformers.cache_utils import DynamicLayer

from troth.runners.backends.compat import GENERATION_BOOKKEEPING
lazy from troth.runners.backends.transformers.watched_model import WatchedModel

# Settings of a generation config that greedy generation of a set length ignores, or that `greedy` follows itself.
_IDLE = {
    "transformers_version", "bos_token_id", "eos_token_id", "pad_token_id", "max_length",
    "max_new_tokens", "do_sample", "temperature", "top_k", "top_p", "min_p", "num_beams", "num_return_sequences",
    "use_cache", "output_attentions", "output_hidden_states", "output_scores", "return_dict_in_generate",
    *GENERATION_BOOKKEEPING,
}  # fmt: skip
_BLIND_TO_PADDING = {"repetition_penalty", "min_new_tokens", "suppress_tokens", "begin_suppress_tokens"}
_CACHING = {"cache_implementation", "cache_config"}
_FIXED_ROTATIONS = ("default", "linear", "llama3", "yarn")
# Settings of a model's config under which a long prompt's attention depends on the columns that it stands in.
_COUNTING_COLUMNS = ("attn_temperature_tuning", "keep_window_size")
_MIXING_ROWS = ("rwkv",)  # in transformers, each step of its generation adds one row's state to the others


@dataclass(frozen=True)
class BatchingCapabilities:
    takes_batches: bool
    """No row changes another."""
    has_fixed_rotations: bool
    """They do not follow the length of the longest text."""
    takes_padding: bool
    """Prompts of several lengths can share a batch."""
    is_plainly_greedy: bool
    """Plain keys and values depend on the earlier tokens alone, and each token is the one with the greatest logit."""
    rounds_finely: bool
    """Another batch moves a logit by rounding alone. Low precision, or a router among experts, can move it far."""


def batching_capabilities(model: WatchedModel) -> BatchingCapabilities:
    network: Any = model.network
    is_causal = model.looks_only_back and _is_independent_of_columns(network)
    has_experts = any("expert" in name for name, _ in network.named_parameters())
    return BatchingCapabilities(
        takes_batches=network.config.model_type not in _MIXING_ROWS,
        has_fixed_rotations=_has_fixed_rotations(network),
        takes_padding=is_causal and _settings(network) <= _BLIND_TO_PADDING | _CACHING,
        is_plainly_greedy=is_causal and has_plain_cache(network) and not has_logits_processors(network),
        rounds_finely=network.dtype == torch.float32 and not has_experts,
    )


def has_plain_cache(network: Any) -> bool:
    """Every layer keeps plain keys and values, which do not depend on the batch's columns."""
    return (
        _is_independent_of_columns(network)
        and not _settings(network) & _CACHING
        and network.generation_config.use_cache is not False
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=network.config).layers)
        and type(network).prepare_inputs_for_generation is GenerationMixin.prepare_inputs_for_generation
        and {"position_ids", "logits_to_keep"} <= set(inspect.signature(network.forward).parameters)
    )


def has_logits_processors(network: Any) -> bool:
    """Any setting that is not known to be idle counts as one."""
    return bool(_settings(network) - _CACHING)


def _settings(network: Any) -> set[str]:
    return {key for key, value in network.generation_config.to_diff_dict().items() if value is not None} - _IDLE


def _has_fixed_rotations(network: Any) -> bool:
    parameters = getattr(network.config, "rope_parameters", None) or {}
    rotations = [rotation for rotation in (parameters, *parameters.values()) if isinstance(rotation, dict)]
    return all(rotation.get("rope_type", "default") in _FIXED_ROTATIONS for rotation in rotations)


def _is_independent_of_columns(network: Any) -> bool:
    return _has_fixed_rotations(network) and not any(getattr(network.config, key, None) for key in _COUNTING_COLUMNS)
