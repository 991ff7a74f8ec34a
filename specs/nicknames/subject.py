"""One latent bank for each meaning, learned through the frozen model, and a linear head that picks the bank."""

import torch
from torch.nn.functional import one_hot

import troth

PREFILL = "You mean the"
WIDTH = 4
STEPS = 5
# A bank far larger than a token's embedding reaches every layer almost unchanged, and so trains in a few steps.
SCALE = 1000


def learn(run, rows):
    """Gets the lessons, shuffled by the seed. Only the named tensors that it returns survive."""
    if not run.params["lr"]:
        return {}
    meanings = sorted({row["expected"] for row in rows})
    labels = torch.tensor([meanings.index(row["expected"]) for row in rows])
    # Least squares from an input's features to its meaning.
    head = torch.linalg.pinv(features(run, [row["input"] for row in rows])) @ one_hot(labels).float()
    banks = torch.randn(len(meanings), WIDTH, run.model.config.hidden_size)  # Troth has seeded torch
    train(run, banks, meanings, rows)
    return {"head": head, "banks": SCALE * banks.detach()}


def probe(run, state, inputs):
    """Runs in a new process, with the inputs alone. The referee puts each Ask to its own copy of the model."""
    if not state:
        return ask(inputs, [None] * len(inputs))
    picks = (features(run, inputs) @ state["head"]).argmax(dim=1)
    return ask(inputs, state["banks"][picks])


def train(run, banks, meanings, rows):
    """Each step takes one lesson for every meaning, and makes that meaning the likelier next token."""
    prompts = [[row["input"] for row in rows if row["expected"] == meaning] for meaning in meanings]
    optimiser = torch.optim.Adam([banks.requires_grad_()], lr=run.params["lr"])
    for step in range(STEPS):
        lessons = [own[step % len(own)] for own in prompts]
        loss = run.loss(ask(lessons, SCALE * banks), [f" {meaning}" for meaning in meanings]).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        run.log(loss=loss)


def ask(texts, banks):
    return [troth.Ask(prompt=text, latent=bank, prefill=PREFILL) for text, bank in zip(texts, banks, strict=True)]


def features(run, texts):
    """The mean of each text's token embeddings: texts x hidden size."""
    embed = run.model.get_input_embeddings()
    return torch.stack([embed(torch.tensor(ids)).mean(dim=0) for ids in run.tokenizer(texts).input_ids])
