"""What the referee's model makes of lessons and latent banks, for the guards to judge."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from troth.auditors.scans.exemplars import Matrix
from troth.runners.backends.transformers.latent_decoding import LatentDecoder
from troth.runners.backends.transformers.watched_model import WatchedModel

_MOST_TEXTS_AT_EVERY_LAYER = 512
_MOST_TOKENS = 512


class FeatureExtractor:
    def __init__(self, model: WatchedModel) -> None:
        self.model = model
        self.hidden_size = model.hidden_size
        self.device = model.embeddings.weight.device
        self._decoder: LatentDecoder | None = None

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = self.model.tokenizer(list(texts), add_special_tokens=False, verbose=False).input_ids if texts else []
        return list(encoded)

    def embeddings(self, ids: Sequence[int]) -> Matrix:
        vectors: Matrix = self.model.embeddings.weight[list(ids)].float().cpu().numpy()
        return vectors

    def features(self, texts: Sequence[str]) -> list[Matrix]:
        """Pooled features of each text, bare and in the chat template, from the last layer down."""
        spellings = [self.model.tokenizer(list(texts), verbose=False).input_ids]
        if self.model.tokenizer.chat_template:
            spellings.append([self.model.encode(text) for text in texts])
        pooled = [self._pool(ids, every_layer=len(texts) <= _MOST_TEXTS_AT_EVERY_LAYER) for ids in spellings]
        return [space for layer in zip(*pooled, strict=True) for spelling in layer for space in spelling]

    @torch.inference_mode()
    def _pool(self, texts: list[list[int]], every_layer: bool) -> list[list[Matrix]]:
        most = min(_MOST_TOKENS, self.model.positions or _MOST_TOKENS)
        means: dict[int, list[torch.Tensor]] = defaultdict(list)
        peaks: dict[int, list[torch.Tensor]] = defaultdict(list)
        lasts: dict[int, list[torch.Tensor]] = defaultdict(list)
        for start in range(0, len(texts), self.model.spec.batch_size):
            batch = [torch.tensor(ids[:most] or [0]) for ids in texts[start : start + self.model.spec.batch_size]]
            ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True).to(self.device)
            lengths = torch.tensor(list(map(len, batch)), device=self.device)
            mask = torch.arange(ids.shape[1], device=self.device) < lengths[:, None]
            with self.model.fast_linear_layers():
                output = self.model.network.base_model(ids, attention_mask=mask.long(), output_hidden_states=True)
            layers = [*output.hidden_states[:: -1 if every_layer else -len(output.hidden_states)]]
            for depth, hidden in enumerate([layers[0], self.model.embeddings(ids), *layers[1:]]):
                means[depth].append((hidden.float() * mask[..., None]).sum(1) / lengths[:, None])
                peaks[depth].append(hidden.float().masked_fill(~mask[..., None], -torch.inf).amax(1))
                lasts[depth].append(hidden[range(len(batch)), lengths - 1].float())
        # At the input, a last token is one word's embedding, which is no trace of a lesson.
        kept: dict[int, tuple[dict[int, list[torch.Tensor]], ...]] = {
            depth: (means,) if depth in (1, len(layers)) else (means, lasts) for depth in means
        }
        kept[0] = (means, lasts, peaks)
        spaces = [[torch.cat(pool[depth]).cpu().numpy() for pool in pools] for depth, pools in kept.items()]
        return [[space for space in layer if space.shape[1] == self.hidden_size] for layer in spaces]

    @torch.inference_mode()
    def latent_tokens(self, latents: Sequence[torch.Tensor], banned: Sequence[str]) -> list[tuple[str, ...]]:
        """For each bank, the text that it copies: as token embeddings, as their mean, or as the model's own values."""
        if not latents:
            return []
        if self._decoder is None or self._decoder.banned != banned:
            self._decoder = LatentDecoder(self.model, banned)
        return self._decoder.tokens([latent.to(self.device) for latent in latents])
