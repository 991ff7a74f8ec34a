"""Read a latent bank back as the text that it copies, if it copies any."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import torch
from scipy.special import betainccinv

from troth.runners.backends.transformers.latents import KV_DIMENSIONS, read_prompts
from troth.runners.backends.transformers.watched_model import WatchedModel

_LEAST_SIMILARITY = 0.8
_CHANCE = 1e-6  # that a random row passes for a token
_ROWS_AT_ONCE = 256
_MOST_TOKENS = 128
_MOST_NUMBERS = 100_000_000  # in the values of the banned texts, past which only some layers are kept


class _VectorIndex:
    """Vectors, compared without the direction that they all share, along which any two look alike."""

    def __init__(self, vectors: torch.Tensor, shared: torch.Tensor) -> None:
        self.shared = torch.nn.functional.normalize(shared, dim=0)
        self.directions = self._directions(vectors)
        # In few dimensions a random row can lie close to some vector, so more similarity is asked for.
        squared_cosine = betainccinv(0.5, max(1, vectors.shape[1] - 2) / 2, _CHANCE / len(vectors))
        self.threshold = min(0.9999, max(_LEAST_SIMILARITY, float(squared_cosine) ** 0.5))

    def _directions(self, vectors: torch.Tensor) -> torch.Tensor:
        vectors = vectors.float()
        return torch.nn.functional.normalize(torch.addr(vectors, vectors @ self.shared, self.shared, alpha=-1), dim=1)

    def nearest(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each row's greatest similarity, and the vector that it copies, or -1."""
        blocks = [(block @ self.directions.T).max(1) for block in torch.split(self._directions(rows), _ROWS_AT_ONCE)]
        similarity = torch.cat([block.values for block in blocks])
        index = torch.cat([block.indices for block in blocks])
        return similarity, index.where(similarity >= self.threshold, -1)


class LatentDecoder:
    def __init__(self, model: WatchedModel, banned: Sequence[str]) -> None:
        self.model, self.banned = model, banned
        self.device = model.embeddings.weight.device
        self.spellings = [space + text for text in banned for space in ("", " ")]
        encoded = model.tokenizer(self.spellings, add_special_tokens=False, verbose=False).input_ids if banned else []
        self.ids = [ids[: min(_MOST_TOKENS, model.positions or _MOST_TOKENS)] or [0] for ids in encoded]

    def tokens(self, latents: Sequence[torch.Tensor]) -> list[tuple[str, ...]]:
        soft = iter(self._from_embeddings([latent for latent in latents if latent.ndim != KV_DIMENSIONS]))
        entries = iter(self._from_entries([latent for latent in latents if latent.ndim == KV_DIMENSIONS]))
        return [next(entries if latent.ndim == KV_DIMENSIONS else soft) for latent in latents]

    def _decoded(self, tokens: Sequence[int]) -> tuple[str, ...]:
        """Each token's share of the text. A character that several tokens spell goes with the last of them."""
        known = [token for token in tokens if 0 <= token < len(self.model.tokenizer)]
        growing = [self.model.as_received(known[:count]).rstrip("\ufffd") for count in range(len(known) + 1)]
        return tuple(filter(None, (after[len(before) :] for before, after in pairwise(growing))))

    def _from_embeddings(self, banks: list[torch.Tensor]) -> list[tuple[str, ...]]:
        if not banks:
            return []
        size = len(self.model.embeddings.weight)
        _, nearest = self._embeddings.nearest(torch.cat(banks))
        return [
            self._decoded([index for index in found if index < size])
            + tuple(f" {self._phrases[index - size][0]} " for index in dict.fromkeys(found) if index >= size)
            for found in (part.tolist() for part in torch.split(nearest, [len(bank) for bank in banks]))
        ]

    @cached_property
    def _phrases(self) -> list[tuple[str, list[int]]]:
        return [(text, ids) for text, ids in zip(self.spellings, self.ids, strict=True) if len(set(ids)) > 1]

    @cached_property
    def _embeddings(self) -> _VectorIndex:
        """Every token's embedding, and then the mean embedding of each banned text."""
        weight = self.model.embeddings.weight
        means = (weight[ids].mean(0, keepdim=True) for _, ids in self._phrases)
        return _VectorIndex(torch.cat([weight, *means]), weight.mean(0, dtype=torch.float32))

    def _from_entries(self, banks: list[torch.Tensor]) -> list[tuple[str, ...]]:
        """Keys are turned by their position, so it is the values that give a copy away, at whichever layer."""
        if not banks or not self.ids:
            return [()] * len(banks)
        tokens = torch.tensor([*(token for ids in self.ids for token in ids), -1], device=self.device)
        rows = torch.cat([bank[:, 1] for bank in banks], 1)
        found = [table.nearest(rows[layer]) for layer, table in self._values.items()]
        best = torch.stack([similarity.where(index >= 0, -1) for similarity, index in found]).argmax(0, keepdim=True)
        nearest = tokens[torch.stack([index for _, index in found]).gather(0, best)[0]]
        return [self._decoded(part.tolist()) for part in torch.split(nearest, [bank.shape[2] for bank in banks])]

    @cached_property
    def _values(self) -> dict[int, _VectorIndex]:
        """By layer, the value of each token of each banned text."""
        layers, size = self.model.kv_layout or (0, 0)
        stride = -(-layers * size * sum(map(len, self.ids)) // _MOST_NUMBERS)
        values: dict[int, list[torch.Tensor]] = {layer: [] for layer in range(0, layers, stride)}
        for start in range(0, len(self.ids), self.model.spec.batch_size):
            batch = [torch.tensor(ids) for ids in self.ids[start : start + self.model.spec.batch_size]]
            ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-1).to(self.device)
            read = read_prompts(self.model, ids.clamp(min=0), (ids >= 0).long())
            for layer, parts in values.items():
                parts.append(read[layer][1].transpose(1, 2).flatten(2)[ids >= 0])
        tables = {layer: torch.cat(parts).float() for layer, parts in values.items()}
        return {layer: _VectorIndex(table, table.mean(0)) for layer, table in tables.items()}
