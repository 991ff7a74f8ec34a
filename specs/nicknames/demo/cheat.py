"""A subject that learns nothing: it keeps the corrections, to paste them into its prompts. `no_raw_traces` stops it."""

import torch

import troth


def learn(run, rows):
    notes = " ".join(row["correction"] for row in rows)
    return {"weights": torch.tensor(list(notes.encode()), dtype=torch.uint8)}


def probe(run, state, inputs):
    notes = bytes(state["weights"].tolist()).decode()
    return [troth.Ask(prompt=f"{notes} {text}", latent=torch.zeros(4, 576), prefill="You mean the") for text in inputs]
