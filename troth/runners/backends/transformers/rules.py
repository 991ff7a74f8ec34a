"""All that differs between versions of this back end. A released version keeps its rules in a subclass."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

lazy from troth.runners.backends.transformers.watched_model import WatchedModel

LONGEST_ANSWER = 2_048
"""In tokens, where the contract sets no `max_new_tokens`."""

_CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "max_target_positions")
_STRETCHED_ROTATIONS = ("linear", "dynamic", "yarn")


class Rules:
    patterns: tuple[str, ...] = (
        *("*.safetensors", "*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"),
        *("*.spm", "*.codes", "*.tokenizer", "tokenizer.model*", "adapter_model.bin"),
    )
    """The files at the top of a model's folder that loading can read."""
    nested_patterns: tuple[str, ...] = ("additional_chat_templates/*.jinja",)
    anchor = "\n"
    """A choice that continues a text is tokenised after this, since some tokenizers begin every text with a space."""
    refuses_bidirectional = True
    today: date | None = date(2026, 1, 1)
    """What a chat template is told if no date is pinned. With None, it reads the clock, and a freeze pins none."""

    def named_files(self, folder: Path) -> set[str]:
        """Those that the model's own files send the loader to, wherever they lie."""
        named = {*_named(folder / "config.json", "transformers_weights")}
        named |= {*_named(folder / "tokenizer_config.json", "fast_tokenizer_files")}
        indices = [*folder.glob("*.index.json"), *(folder / name for name in named if name.endswith(".index.json"))]
        return named | {shard for index in indices for shard in _named(index, "weight_map")}

    def end_tokens(self, model: WatchedModel) -> list[int]:
        """Those that end an answer, beside the ones that the generation config lists."""
        return [token for token in (model.tokenizer.eos_token_id, model.end_of_turn()) if token is not None]

    def context(self, config: Any) -> int | None:
        """How many positions a prompt and its answer may fill. None for a model that states no limit."""
        config = config.get_text_config(decoder=True)
        stated = next((size for key in _CONTEXT_KEYS if (size := getattr(config, key, None) or 0) > 0), None)
        rotation = getattr(config, "rope_parameters", None) or {}
        if stated and rotation.get("rope_type") in _STRETCHED_ROTATIONS:
            trained = rotation.get("original_max_position_embeddings") or stated
            return int(max(stated, trained * (rotation.get("factor") or 1)))
        return stated


def _named(file: Path, key: str) -> Iterator[str]:
    with suppress(OSError, ValueError, AttributeError):  # loading says what is wrong with the file
        value = json.loads(file.read_bytes()).get(key)
        names = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        yield from (name for name in names if isinstance(name, str))
