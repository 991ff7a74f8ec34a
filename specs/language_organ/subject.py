"""A small cortex learns senses from corrections, and speaks through a frozen model by a label or by a latent bank."""

import math

import comparators
import head
import torch
from coupler import CODE_WIDTH, articulate, couple, random_codes, random_coupler
from organ import Port, ask

COMPARATORS = {"oracle": comparators.oracle, "retrieval": comparators.retrieval}
LABEL_PREFIX = "I mean the {label}. {request}"


def learn(run, lessons):
    labels = list(dict.fromkeys(lesson["label"] for lesson in lessons))
    senses = torch.tensor([labels.index(lesson["label"]) for lesson in lessons])
    if run.phase == "develop_coupler":
        return develop_coupler(run, lessons, senses, len(labels))
    # Whatever was learned of other words is dropped: each teaching starts a fresh cortex.
    frozen = {name: tensor for name, tensor in run.state.items() if name.startswith(("coupler.", "perception."))}
    if run.params["readout"] in COMPARATORS:
        return frozen | comparators.remember(lessons)

    weights = 0.001 * torch.randn(head_width(run, frozen, len(labels)), len(labels))
    codes = random_codes(len(labels))
    if run.params["coupler"] == "random":
        frozen["coupler.blocks"] = random_coupler(run)
    if run.params["update"]:
        weights = head.teach(run, frozen, lessons, senses, weights)
        _, codes = articulate(run, lessons, senses, frozen["coupler.blocks"], codes)
    # Only these tensors outlive the process, and so the lessons and the optimisers' examples are deleted.
    places = torch.tensor([run.vocabulary.index(label) for label in labels])
    return frozen | {"cortex.head": weights, "cortex.codes": codes, "cortex.labels": places}


def develop_coupler(run, lessons, senses, count):
    """The codes that are trained along with the coupler are thrown away."""
    blocks, _ = articulate(run, lessons, senses, random_coupler(run), random_codes(count), train_coupler=True)
    return {"coupler.blocks": blocks} | head.feature_statistics(run, lessons)


def head_width(run, frozen, count):
    """As many features as the budget leaves room for, after each sense's code and its label's place."""
    room = run.params["budget"] - sum(tensor.numel() for tensor in frozen.values())
    width = min(len(frozen["perception.mean"]), room // count - CODE_WIDTH - 1)
    if width < 1:
        raise ValueError(f"{count} labels do not fit in {run.params['budget']:,} parameters. Teach fewer.")
    return width


def probe(run, state, requests):
    readout = run.params["readout"]
    if readout == "none":
        return [ask(request, confidence=0.0) for request in requests]
    if readout in COMPARATORS:
        return COMPARATORS[readout](run, state, requests)

    # Until the threshold is calibrated, every request falls through, and only its confidence is of interest.
    threshold = run.calibrated.get("threshold", math.inf) if run.params["abstain"] else -math.inf
    speak = {"label": label_readout, "latent": latent_readout}[readout](run, state)
    confidences, senses = (part.tolist() for part in head.recognise(run, state, requests))
    return [
        ask(*(speak(request, sense) if confidence > threshold else [request]), confidence=confidence)
        for request, sense, confidence in zip(requests, senses, confidences, strict=True)
    ]


def label_readout(run, state):
    """Arm A: the sense's label stands before the request."""
    labels = [run.vocabulary[place] for place in state["cortex.labels"]]
    return lambda request, sense: (LABEL_PREFIX.format(label=labels[sense], request=request), None)


def latent_readout(run, state):
    """Arm B: the request stays as it is, and the sense's code becomes a bank."""
    banks = list(couple(Port(run), state["coupler.blocks"], state["cortex.codes"]))
    return lambda request, sense: (request, banks[sense])
