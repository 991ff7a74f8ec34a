"""A quantised weight's scales are watched with it, or the weight is refused by name."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

import troth

FROZEN = {"frozen_model": {}}


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4, 4, dtype=torch.uint8), requires_grad=False)
        nested = SimpleNamespace(absmax=torch.ones(2))
        self.weight.quant_state = SimpleNamespace(absmax=torch.ones(4), blocksize=64, dtype=torch.half, state2=nested)
        self.scale = torch.ones(1)

    def forward(self, given):
        self.last_input = given
        return given @ (self.weight * self.weight.quant_state.absmax * self.scale)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda layer: layer.weight.quant_state.absmax.mul_(2), "weight.quant_state.absmax"),
        (lambda layer: layer.weight.quant_state.state2.absmax.mul_(2), "weight.quant_state.state2.absmax"),
        (lambda layer: setattr(layer.weight.quant_state, "blocksize", 32), "weight.quant_state.blocksize"),
        (lambda layer: setattr(layer.weight, "quant_state", torch.ones(4)), "weight.quant_state"),
        (lambda layer: layer.scale.mul_(2), "scale"),
    ],
)
def test_a_changed_scale_is_caught(change, name):
    layer = Packed()
    with pytest.raises(troth.GuardError, match=name), troth.guard(layer, FROZEN) as guard:
        layer(torch.ones(4))
        change(layer)
    assert {finding.code for finding in guard.findings} == {"frozen_model"}


def test_an_unchanged_quantised_layer_passes():
    layer = Packed()
    with troth.guard(layer, FROZEN) as guard:
        layer(torch.ones(4))
        layer(torch.zeros(4))
    assert not guard.findings


def test_a_packed_weight_that_carries_unknown_tensors_is_refused_by_name():
    layer = Packed()
    layer.weight.SCB = torch.ones(4)
    with pytest.raises(troth.GuardError, match="weight"), troth.guard(layer, FROZEN):
        layer(torch.ones(4))
