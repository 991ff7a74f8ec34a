"""Train one gate of a recurrence, and play it. The gate is linear in the event, and is all that is learned."""

from itertools import groupby, product

import torch
from rules import FEATURES, RULES, features
from signals import SIGNALS, Batch, right_answer
from tasks import KEYS, VALUES
from torch import nn

STEPS_PER_POINT = 25


def learn(run, rows):
    rule, signal = RULES[run.params["rule"]], run.params["signal"]
    gate = nn.Linear(FEATURES, len(rule.start))
    gate.bias.data = rule.start.clone()
    if signal == "constant":
        gate.weight.requires_grad_(False).zero_()
    if signal != "untrained":
        train(run, rule, gate, SIGNALS[signal], rows)
    return dict(gate.state_dict())


def train(run, rule, gate, signal, rows):
    x, queries = features(row["input"]["events"] for row in rows), [row["input"]["query"] for row in rows]
    lessons = Batch(x, one_hot(queries), torch.tensor([row["expected"] for row in rows]))
    optimiser = torch.optim.Adam(gate.parameters(), run.params["lr"])
    # Drawn first, so that every signal gets the same batches.
    for step, chosen in enumerate(torch.randint(len(rows), (run.params["steps"], run.params["batch"])), 1):
        optimiser.zero_grad()
        signal(rule, gate, Batch(*(part[chosen] for part in lessons)), run.params).backward()
        optimiser.step()
        if step % STEPS_PER_POINT == 0:
            state = rule.write(rule.memory.start(len(x)), x, gate(x).detach())
            run.log(step=step, accuracy=right_answer(rule, state, lessons).mean())


def one_hot(queries):
    return torch.eye(KEYS)[queries, None]


def mean_action(state, x):
    return nn.functional.linear(x, state["weight"], state["bias"])


def measure(run):
    """The gate's mean on each kind of event."""
    items = list(product(range(KEYS), range(VALUES)))
    kinds = {kind: [(kind, *item) for item in items] for kind in ("note", "chatter")}
    kinds |= {kind: [(kind,)] for kind in ("pause", "wipe")}
    squash = RULES[run.params["rule"]].squash
    return {kind: squash(mean_action(run.state, features([own]))).mean().item() for kind, own in kinds.items()}


def blank(run, state):
    return RULES[run.params["rule"]].memory.blank()


def carry(run, state, carried, events):
    by_length = sorted((len(own), row) for row, own in enumerate(events))
    for _, alike in groupby(by_length, key=lambda pair: pair[0]):
        rows = [row for _, row in alike]
        x, before = features(events[row] for row in rows), {name: own[rows] for name, own in carried.items()}
        for name, after in RULES[run.params["rule"]].write(before, x, mean_action(state, x)).items():
            carried[name][rows] = after
    return carried


def answer(run, state, carried, queries):
    return RULES[run.params["rule"]].read(carried, one_hot(queries))[:, 0].argmax(-1).tolist()
