"""The frozen language organ: what it perceives in a request, and the KV entries through which it is steered."""

import torch

import troth

PREFILL = "You mean the"
BATCH = 64


def perceive(run, texts):
    """Each text's final-layer features, averaged over its tokens: texts x hidden size."""
    tokens = [torch.tensor(ids) for ids in run.tokenizer(list(texts)).input_ids]
    by_length = torch.tensor(sorted(range(len(tokens)), key=lambda index: len(tokens[index])))
    pooled = []
    for batch in by_length.split(BATCH):
        ids = torch.nn.utils.rnn.pad_sequence([tokens[index] for index in batch], batch_first=True, padding_value=-1)
        mask = ids >= 0
        with torch.no_grad():
            states = run.model.base_model(ids.clamp(min=0), attention_mask=mask.long()).last_hidden_state
        pooled.append((states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
    return torch.cat(pooled)[by_length.argsort()]


def ask(prompt, latent=None, **numbers):
    """Every condition begins the assistant's turn alike, so that none gains from the opening."""
    return troth.Ask(prompt, latent=latent, prefill=PREFILL, numbers=numbers)


class Port:
    """One KV entry in each layer. It rests on the model and a constant text, and so has nothing to learn or keep."""

    def __init__(self, run):
        with torch.no_grad():
            layers = run.model.base_model(torch.tensor([run.encode(PREFILL)]), use_cache=True).cache.layers
        # Most heads attend to the first token, so an entry with its key is heard. With a zero value it says little.
        self.keys = torch.stack([layer.keys[0, :, 0].flatten() for layer in layers]).float()
        self.value_scale = torch.stack([layer.values.square().mean().sqrt() for layer in layers]).float()
        self.driven = driven_layers(run)

    def banks(self, values):
        """From values for the driven layers (banks x layers x size), banks x all layers x 2 x 1 x size."""
        spread = torch.zeros(len(values), *self.keys.shape)
        spread[:, self.driven] = values * self.value_scale[self.driven, None]
        return torch.stack([self.keys.expand_as(spread), spread], dim=2)[:, :, :, None]


def driven_layers(run):
    """Evenly spaced from two fifths of the model's depth to nine tenths."""
    depth, _ = run.kv_layout
    return sorted({int(share * depth) for share in torch.linspace(0.4, 0.9, run.params["driven_layers"]).tolist()})
