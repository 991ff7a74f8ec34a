"""Each recurrence against a check that was written by someone else, or worked out by hand."""

import math

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close
from transformers.models.mamba.modeling_mamba import mamba_selective_scan
from transformers.models.mamba2.modeling_mamba2 import mamba2_chunk_scan
from transformers.models.qwen3_next.modeling_qwen3_next import torch_recurrent_gated_delta_rule

from troth import memories
from troth.memories import (
    DecayBank,
    DeltaNet,
    GatedDeltaNet,
    GatedRecurrence,
    LocalAttention,
    Mamba,
    Mamba2,
    Titans,
    TTTLinear,
)

NINE = [getattr(memories, name) for name in memories.__all__ if name not in ("Memory", "Recurrent", "State")]
STREAMS, EVENTS, WIDTH, SIZE = 3, 11, 8, 50


class Played:
    """A memory with random weights, after random events."""

    def __init__(self, kind):
        torch.manual_seed(0)
        self.memory = kind(WIDTH, SIZE).requires_grad_(False)
        for weights in self.memory.parameters():
            weights += torch.randn_like(weights) / 4
        self.x, self.dt = torch.randn(STREAMS, EVENTS, WIDTH), torch.rand(STREAMS, EVENTS) + 0.5
        self.state = self.write(self.memory.start(STREAMS), slice(None))
        self.read = self.memory.read(self.state, self.x[:, -1])

    def write(self, state, part):
        x, dt = self.x[:, part], self.dt[:, part]
        return self.memory.write(state, x, dt, torch.ones_like(dt, dtype=torch.bool))

    @property
    def inputs(self):
        return self.memory.inputs(self.x, self.dt)


def test_local_attention_is_torchs_attention_over_the_window():
    played = Played(LocalAttention)
    memory, window = played.memory, played.x[:, -6:]
    assert memory.window == 6
    keys = memory.key(window) + torch.arange(6.0, 0, -1).log()[:, None] * memory.per_age
    attended = scaled_dot_product_attention(memory.query(played.x[:, -1:]), keys, memory.value(window))
    assert_close(played.read, memory.out(attended[:, 0]))


def test_local_attention_reads_only_the_slots_in_use():
    played = Played(LocalAttention)
    memory, query = played.memory, played.x[:, -1]
    assert_close(memory.read(memory.start(STREAMS), query), memory.out.bias.expand(STREAMS, -1))
    after_one = played.write(memory.start(STREAMS), slice(1))
    assert_close(memory.read(after_one, query), memory.out(memory.value(played.x[:, 0])))


def test_a_gate_holds_or_overwrites():
    gates, proposals = torch.tensor([[[0.0], [1.0], [0.75]]]), torch.tensor([[[4.0], [9.0], [8.0]]])
    assert GatedRecurrence(1, 1).scan({"r": torch.ones(1, 1)}, {"g": gates, "u": proposals})["r"].item() == 5


def test_an_impulse_decays_at_each_time_constant_whatever_the_sampling_rate():
    bank = DecayBank(1, 2, shortest=-1 / math.log(0.5), longest=-1 / math.log(0.95))
    bank.feature.bias.data.zero_()
    for steps in (10, 100):
        dt = torch.full((1, steps), 10 / steps)
        left = bank.write({"s": torch.ones(1, 2)}, torch.zeros(1, steps, 1), dt, dt > 0)["s"]
        assert left[0].tolist() == pytest.approx([0.00098, 0.599], rel=5e-3)
    assert DecayBank(1, 3, 2, 200).tau.tolist() == pytest.approx([2, 20, 200])


def test_a_decay_bank_takes_in_the_same_at_any_sampling_rate():
    bank = DecayBank(1, 4)
    slow, fast = (torch.full((1, steps), 8 / steps) for steps in (4, 32))
    assert_close(*(bank.write(bank.start(1), torch.ones(*dt.shape, 1), dt, dt > 0) for dt in (slow, fast)))


def test_mamba_is_the_selective_scan():
    played = Played(Mamba)
    memory, inputs = played.memory, {name: value.mT for name, value in played.inputs.items()}
    A, C = -memory.log_rate.exp(), memory.C(played.x).mT
    y, last = mamba_selective_scan(inputs["x"], inputs["delta"], A, inputs["B"], C, memory.D, return_last_state=True)
    assert_close(played.state["h"], last)
    assert_close(played.read, y[..., -1])


def test_mamba2_is_the_chunked_scan():
    played = Played(Mamba2)
    memory, inputs = played.memory, played.inputs
    A, B, C = -memory.log_rate.exp(), inputs["B"][:, :, None], memory.C(played.x)[:, :, None]
    y, last = mamba2_chunk_scan(inputs["x"], inputs["delta"], A, B, C, chunk_size=4, return_final_states=True)
    assert_close(played.state["H"], last)
    assert_close(played.read, y[:, -1].flatten(1))


@pytest.mark.parametrize("kind", [DeltaNet, GatedDeltaNet, TTTLinear])
def test_the_delta_rules_are_qwens(kind):
    played = Played(kind)
    memory, inputs = played.memory, played.inputs
    beta = 2 * inputs["eta"] if kind is TTTLinear else inputs["beta"]
    g = inputs["alpha"].log() if kind is GatedDeltaNet else torch.zeros_like(beta)
    q, k, v = (own[:, :, None] for own in (memory.query(played.x) * memory.side**0.5, inputs["k"], inputs["v"]))
    y, last = torch_recurrent_gated_delta_rule(q, k, v, g, beta, output_final_state=True)
    assert_close(played.state[memory.matrices[0]], last[:, 0].mT)
    assert_close(played.read, memory.out(y[:, -1, 0]))
    assert_close(k.norm(dim=-1), torch.ones(STREAMS, EVENTS, 1))


def autograd(matrix, inputs, time):
    matrix = matrix.clone().requires_grad_()
    loss = ((matrix @ inputs["k"][:, time, :, None] - inputs["v"][:, time, :, None]) ** 2).sum()
    return torch.autograd.grad(loss, matrix)[0]


def test_ttt_descends_autograds_gradient():
    played = Played(TTTLinear)
    inputs, W = played.inputs, torch.zeros_like(played.state["W"])
    for time in range(EVENTS):
        W = W - inputs["eta"][:, time, None] * autograd(W, inputs, time)
    assert_close(played.state["W"], W)


def test_titans_takes_autograds_gradient_before_it_forgets():
    played = Played(Titans)
    inputs = played.inputs
    M = S = torch.zeros_like(played.state["M"])
    for time in range(EVENTS):
        eta, theta, alpha = (inputs[name][:, time, None] for name in ("eta", "theta", "alpha"))
        S = eta * S - theta * autograd(M, inputs, time)
        M = (1 - alpha) * M + S
    assert_close(played.state, {"M": M, "S": S})


@pytest.mark.parametrize("kind", NINE)
def test_a_memory_keeps_to_its_size_and_is_unmoved_by_cuts_and_padding(kind):
    played = Played(kind)
    memory = played.memory
    assert SIZE / 2 < sum(own.numel() for own in memory.blank().values()) <= SIZE
    assert_close(played.write(played.write(memory.start(STREAMS), slice(4)), slice(4, None)), played.state)

    skipped = torch.tensor([0, 7, EVENTS])
    padded = memory.write(played.state, played.x, played.dt, torch.arange(EVENTS) >= skipped[:, None])
    for row, count in enumerate(skipped.tolist()):
        alone = played.write(played.state, slice(count, None)) if count < EVENTS else played.state
        assert_close({name: own[row] for name, own in padded.items()}, {name: own[row] for name, own in alone.items()})


def test_there_are_nine():
    assert len(NINE) == 9
