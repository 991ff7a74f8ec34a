"""A small classifier with a second head that tells how an image was turned, and three ways to adapt it."""

import math

import torch
from torch import nn
from torch.nn.functional import cross_entropy

import troth

LETTERS = "AEFGJKPRTY"


def block(inputs, outputs, stride):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def head(classes):
    return nn.Sequential(block(24, 24, 2), nn.Flatten(), nn.Linear(24 * 9, classes))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(block(1, 12, 1), block(12, 24, 2))
        self.letter, self.rotation = head(len(LETTERS)), head(4)

    def forward(self, images):
        return self.letter(self.encoder(images))

    def rotation_loss(self, images):
        turned = torch.cat([images.rot90(turns, (2, 3)) for turns in range(4)])
        return cross_entropy(self.rotation(self.encoder(turned)), torch.arange(4).repeat_interleave(len(images)))


def images_of(texts):
    side = math.isqrt(len(texts[0]))
    return torch.tensor([[int(level, 16) / 15 for level in text] for text in texts]).reshape(-1, 1, side, side)


def answers(logits):
    confidences, chosen = logits.detach().softmax(1).max(1)
    return [
        troth.Answer(LETTERS[index], {"confidence": round(confidence, 4)})
        for index, confidence in zip(chosen.tolist(), confidences.tolist(), strict=True)
    ]


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def learn(run, rows):
    images = images_of([row["input"] for row in rows])
    labels = torch.tensor([LETTERS.index(row["expected"]) for row in rows])
    network, steps = Classifier(), run.params["classifier_steps"]
    optimiser = torch.optim.Adam(network.parameters(), 0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        batch = torch.randint(len(rows), (32,))
        loss = cross_entropy(network(images[batch]), labels[batch]) + network.rotation_loss(images[batch[:8]])
        descend(optimiser, loss)
        schedule.step()
        if step % 20 == 0:
            run.log(step=step, loss=loss)
    return network.state_dict()


def restored(run, state):
    network = Classifier().eval()
    network.load_state_dict(state)
    return run.watch(network)


def unadapted(run, state, inputs):
    return answers(restored(run, state)(images_of(inputs)))


def tent(run, state, inputs):
    """Normalise by each batch's own statistics, answer it, and then lower its entropy by the norms' scale and shift."""
    network = restored(run, state).train()
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    weights = [weight for norm in norms for weight in norm.parameters()]
    optimiser = torch.optim.Adam(weights, run.params["lr"])
    given = []
    for batch in images_of(inputs).split(run.params["batch"]):
        logits = network(batch)
        given += answers(logits)
        descend(optimiser, torch.distributions.Categorical(logits=logits).entropy().mean())
    return given


def ttt(run, state, inputs):
    """Train on each image's four turns, and then answer it. Each call starts from the learned state.

    So this is the online method. Where the contract has `reset_every: 1`, a call has one image: the standard method.
    """
    network = restored(run, state)
    weights = [*network.encoder.parameters(), *network.rotation.parameters()]
    optimiser = torch.optim.SGD(weights, run.params["lr"], momentum=run.params["momentum"])
    given = []
    for image in images_of(inputs).split(1):
        for _ in range(run.params["steps"]):
            descend(optimiser, network.rotation_loss(image))
        given += answers(network(image))
    return given
