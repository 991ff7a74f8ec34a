"""`transformers/1`: how Troth 0.1 pinned a Hugging Face model, and where its answers and its context ended."""

from pathlib import Path
from typing import Any

from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.rules import Rules


class Rules1(Rules):
    patterns = ("*.safetensors", "*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken")
    nested_patterns = ()
    anchor = ""
    refuses_bidirectional = False
    today = None

    def named_files(self, folder: Path) -> set[str]:
        return set()

    def end_tokens(self, model: Any) -> list[int]:
        return []

    def context(self, config: Any) -> int | None:
        is_rotary = getattr(config, "rope_parameters", None)
        return None if is_rotary else getattr(config, "max_position_embeddings", None)


class TransformersBackend1(TransformersBackend):
    """Its plans always state `max_new_tokens`."""

    version = 1
    rules = Rules1()
