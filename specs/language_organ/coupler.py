"""Arm B's readout: a block-diagonal coupler turns a sense's code into a latent bank."""

import math

import torch
from organ import Port, ask, driven_layers

BLOCKS = 36
BLOCK_WIDTH = 8
CODE_WIDTH = BLOCKS * BLOCK_WIDTH


def random_coupler(run):
    values = len(driven_layers(run)) * run.kv_layout[1]
    return torch.randn(BLOCKS, BLOCK_WIDTH, math.ceil(values / BLOCKS)) / math.sqrt(BLOCK_WIDTH)


def random_codes(count):
    return 0.01 * torch.randn(count, CODE_WIDTH)


def couple(port, coupler, codes):
    """There is no bias, so the coupler says nothing unless a code does."""
    values = torch.einsum("nbi,bio->nbo", codes.view(len(codes), BLOCKS, BLOCK_WIDTH), coupler).flatten(1)
    layers, size = len(port.driven), port.keys.shape[1]
    return port.banks(values[:, : layers * size].view(len(codes), layers, size))


def articulate(run, lessons, senses, coupler, codes, *, train_coupler=False):
    """Train each lesson's code until the organ answers its request with the teacher's label, and then stops."""
    port = Port(run)
    coupler, codes = coupler.clone().requires_grad_(train_coupler), codes.clone().requires_grad_()
    groups = [{"params": [codes], "lr": run.params["code_lr"]}, {"params": [coupler], "lr": run.params["coupler_lr"]}]
    optimiser = torch.optim.Adam(groups, betas=(0.8, 0.95))
    targets = [f" {lesson['label']}{run.tokenizer.eos_token or ''}" for lesson in lessons]
    for _ in range(run.params["coupler_steps" if train_coupler else "code_steps"]):
        # A code's gradient comes from its own lessons alone, so one batch equals teaching the senses in turn.
        banks = couple(port, coupler, codes[senses])
        loss = run.loss([ask(lesson["input"], bank) for lesson, bank in zip(lessons, banks, strict=True)], targets)
        optimiser.zero_grad()
        loss.sum().backward()
        optimiser.step()
        run.log(articulation_loss=loss.mean())
    return coupler.detach(), codes.detach()
