"""Observe what reaches a language model in the caller's own process: token ids, and latent banks."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.modules import module as hooks
from torch.utils.weak import WeakIdKeyDictionary

from troth.auditors.scans.exemplars import Matrix
from troth.runners.backends import compat

_PLACEHOLDER = "TROTHPROMPT"


def embedding_of(model: Any) -> Any:
    """The layer that takes token ids: the one that a Hugging Face model names, or else the largest."""
    if hasattr(model, "get_input_embeddings"):
        return model.get_input_embeddings()
    tables = (layer for layer in model.modules() if isinstance(layer, nn.Embedding))
    return max(tables, key=lambda table: table.num_embeddings, default=None)


def saved_state(state: Any) -> bytes:
    named = state.state_dict() if isinstance(state, nn.Module) else state
    tensors = {name: torch.as_tensor(value).detach().cpu().contiguous().clone() for name, value in named.items()}
    return safetensors.torch.save(tensors)


class TokenReader:
    """Reads with the tokenizer and the embedding table alone, and never runs the model."""

    def __init__(self, tokenizer: Any, embedding: Any) -> None:
        self.tokenizer, self.table = tokenizer, embedding.weight.detach()
        self.hidden_size = int(self.table.shape[1])

    @cached_property
    def frame(self) -> list[str]:
        """The text that the chat template puts around a prompt."""
        if not getattr(self.tokenizer, "chat_template", None):
            return []
        turn = [{"role": "user", "content": _PLACEHOLDER}]
        text = self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        return list(filter(None, text.split(_PLACEHOLDER)))

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.tokenizer.encode(text, add_special_tokens=False) for text in texts]

    def embeddings(self, ids: Sequence[int]) -> Matrix:
        vectors: Matrix = self.table[list(ids)].float().cpu().numpy()
        return vectors

    def features(self, texts: Sequence[str]) -> list[Matrix]:
        return [np.stack([self.embeddings(ids or [0]).mean(0) for ids in self.token_ids(texts)])]


class InputWatch:
    """Hooks are in place inside a `with` block."""

    def __init__(
        self, on_prompt: Callable[[list[int]], None] | None, on_bank: Callable[[tuple[int, int]], None] | None
    ) -> None:
        self._on_prompt, self._on_bank = on_prompt, on_bank
        self._embeddings: Any = WeakIdKeyDictionary()
        self._layers: Any = WeakIdKeyDictionary()
        self._previous: set[tuple[int, ...]] = set()
        self._token_rows: set[int] = set()
        self._last_embeds: Tensor | None = None

    def __enter__(self) -> Self:
        self._before_hook = hooks.register_module_forward_pre_hook(self._before)
        self._after_hook = hooks.register_module_forward_hook(self._after, with_kwargs=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._before_hook.remove()
        compat.remove_global_hook(self._after_hook)

    def add(self, model: nn.Module) -> None:
        if (embedding := embedding_of(model)) is not None:
            self._embeddings[embedding] = None
            self._layers.update(dict.fromkeys(model.modules()))
            if self._on_bank:
                self._token_rows.update(_row_hashes(embedding.weight))

    def _before(self, layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        if not (self._on_prompt and arguments and layer in self._embeddings):
            return
        rows = list(map(tuple, arguments[0][None, None].flatten(0, -2).tolist()))
        previous, self._previous = self._previous, set(rows)
        for row in rows:
            # Generation feeds the model its own last token, alone or after all that it had before.
            if not (previous and (len(row) == 1 or row[:-1] in previous)):
                self._on_prompt(list(row))

    def _after(self, layer: nn.Module, _: object, keywords: dict[str, Any], output: Any) -> None:
        if self._on_bank is None or layer not in self._layers:
            return
        if layer in self._embeddings:  # some scale what they look up
            self._token_rows.update(_row_hashes(output))
        if (embeds := keywords.get("inputs_embeds")) is None or embeds is self._last_embeds:
            return
        self._last_embeds, mask = embeds, keywords.get("attention_mask")
        has_padding = isinstance(mask, Tensor) and mask.shape == embeds.shape[:2]
        for index, rows in enumerate(embeds):
            attended = rows[keywords["attention_mask"][index].bool()] if has_padding else rows
            if width := sum(row not in self._token_rows for row in _row_hashes(attended)):
                self._on_bank((width, rows.shape[-1]))


def _row_hashes(vectors: Tensor) -> list[int]:
    rows = vectors.detach().reshape(-1, vectors.shape[-1]).cpu()
    return [hash(row.tobytes()) for block in torch.split(rows, 1024) for row in block.float().numpy()]
