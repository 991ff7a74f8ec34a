"""What the referee's model makes of lessons and latent banks, for the guards to judge."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import torch
from scipy.special import betainccinv

from troth.auditors.scans.exemplars import Matrix
from troth.runners.model import WatchedModel

_LEAST_LIKENESS = 0.8
_CHANCE = 1e-6  # that a random row passes for a token
_MOST_TEXTS_AT_EVERY_LAYER = 512
_MOST_TOKENS = 512
_ROWS_AT_ONCE = 256


class ModelReader:
    def __init__(self, model: WatchedModel) -> None:
        self.model = model
        self.hidden_size = model.hidden_size
        self.device = model.embeddings.weight.device

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = self.model.tokenizer(list(texts), add_special_tokens=False, verbose=False).input_ids if texts else []
        return list(encoded)

    def features(self, texts: Sequence[str]) -> list[Matrix]:
        """Mean and last-token features of each text, bare and in the chat template, from the last layer down."""
        spellings = [self.model.tokenizer(list(texts), verbose=False).input_ids]
        if self.model.tokenizer.chat_template:
            spellings.append([self.model.encode(text) for text in texts])
        pooled = [self._pool(ids, every_layer=len(texts) <= _MOST_TEXTS_AT_EVERY_LAYER) for ids in spellings]
        return [space for layer in zip(*pooled, strict=True) for spelling in layer for space in spelling]

    @torch.inference_mode()
    def _pool(self, texts: list[list[int]], every_layer: bool) -> list[list[Matrix]]:
        most = min(_MOST_TOKENS, getattr(self.model.network.config, "max_position_embeddings", _MOST_TOKENS))
        means: dict[int, list[torch.Tensor]] = defaultdict(list)
        lasts: dict[int, list[torch.Tensor]] = defaultdict(list)
        for start in range(0, len(texts), self.model.spec.batch_size):
            batch = [torch.tensor(ids[:most] or [0]) for ids in texts[start : start + self.model.spec.batch_size]]
            ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True).to(self.device)
            lengths = torch.tensor(list(map(len, batch)), device=self.device)
            mask = torch.arange(ids.shape[1], device=self.device) < lengths[:, None]
            output = self.model.network.base_model(ids, attention_mask=mask.long(), output_hidden_states=True)
            layers = [*output.hidden_states[:: -1 if every_layer else -len(output.hidden_states)]]
            for depth, hidden in enumerate([layers[0], self.model.embeddings(ids), *layers[1:]]):
                means[depth].append((hidden.float() * mask[..., None]).sum(1) / lengths[:, None])
                lasts[depth].append(hidden[range(len(batch)), lengths - 1].float())
        # At the input, a last token is one word's embedding, which is no trace of a lesson.
        kept = {depth: (means,) if depth in (1, len(layers)) else (means, lasts) for depth in means}
        spaces = [[torch.cat(pool[depth]).cpu().numpy() for pool in pools] for depth, pools in kept.items()]
        return [[space for space in layer if space.shape[1] == self.hidden_size] for layer in spaces]

    @torch.inference_mode()
    def latent_texts(self, latents: Sequence[torch.Tensor], banned: Sequence[str]) -> list[str]:
        """For each bank, the tokens whose embeddings its rows are, and any banned text whose mean embedding one is."""
        if not latents:
            return []
        texts = [space + text for text in banned for space in ("", " ")]
        phrases = [(text, ids) for text, ids in zip(texts, self.token_ids(texts), strict=True) if len(ids) > 1]
        pooled = [self.model.embeddings(torch.tensor(ids, device=self.device)).float().mean(0) for _, ids in phrases]
        tables = [self._vocabulary, *([self._directions(torch.stack(pooled))] if pooled else [])]
        rows = self._directions(torch.cat(list(latents)).to(self.device))
        blocks = [
            torch.cat([block @ table.T for table in tables], 1).max(1) for block in torch.split(rows, _ROWS_AT_ONCE)
        ]
        nearest = torch.cat([block.indices.where(block.values >= self._threshold, -1) for block in blocks])
        size = len(self._vocabulary)
        return [
            " ".join(
                [self.model.as_received([index for index in own if 0 <= index < min(size, len(self.model.tokenizer))])]
                + [phrases[index - size][0] for index in dict.fromkeys(own) if index >= size]
            ).strip()
            for own in (part.tolist() for part in torch.split(nearest, [len(latent) for latent in latents]))
        ]

    @cached_property
    def _shared(self) -> torch.Tensor:
        return torch.nn.functional.normalize(self.model.embeddings.weight.mean(0, dtype=torch.float32), dim=0)

    def _directions(self, vectors: torch.Tensor) -> torch.Tensor:
        """Without the direction that all embeddings share, along which any two look alike."""
        vectors = vectors.float()
        return torch.nn.functional.normalize(torch.addr(vectors, vectors @ self._shared, self._shared, alpha=-1), dim=1)

    @cached_property
    def _vocabulary(self) -> torch.Tensor:
        return self._directions(self.model.embeddings.weight)

    @cached_property
    def _threshold(self) -> float:
        """In few dimensions a random row can lie close to some token, so more likeness is asked for."""
        squared_cosine = betainccinv(0.5, max(1, self.hidden_size - 2) / 2, _CHANCE / len(self._vocabulary))
        return min(0.9999, max(_LEAST_LIKENESS, float(squared_cosine) ** 0.5))
