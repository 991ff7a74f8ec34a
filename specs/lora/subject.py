"""Fine-tune a LoRA adapter to name the team that a support message belongs to."""

import random

import peft
import torch

import troth


def learn(run, rows):
    model = peft.get_peft_model(run.model, run.lora)
    size = run.params["batch"]
    batches = []
    for _ in range(run.params["epochs"]):
        random.shuffle(rows)
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]

    optimiser = torch.optim.AdamW(model.parameters(), lr=run.params["lr"])
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, total_iters=len(batches))
    for batch in batches:
        loss = run.loss([troth.Ask(row["input"]) for row in batch], [row["expected"] for row in batch]).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        run.log(loss=loss)
    return peft.get_peft_model_state_dict(model)


def probe(run, state, inputs):
    return [troth.Ask(text) for text in inputs]
