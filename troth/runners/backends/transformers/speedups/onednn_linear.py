"""Multiply through oneDNN, as `torch.compile` does. torch's BLAS runs float32 at half that speed on AMD processors."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from troth.runners.backends import compat

_FEWEST_WEIGHTS = 2**16  # below which the call costs more than it saves
_IS_AVAILABLE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")  # type: ignore[no-untyped-call]


def onednn_layers(network: torch.nn.Module) -> list[torch.nn.Linear]:
    return [layer for layer in network.modules() if type(layer) is torch.nn.Linear and _suits(layer)]


@contextmanager
def onednn_linear(network: torch.nn.Module) -> Iterator[None]:
    """For inference, by one thread at a time. The numbers stay float32, and the layers are left as they were found."""
    layers = onednn_layers(network)
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(_multiply, layer.weight, layer.bias)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _suits(layer: torch.nn.Linear) -> bool:
    is_plain = all(part.is_cpu and part.is_contiguous() and part.dtype == torch.float32 for part in layer.parameters())
    return _IS_AVAILABLE and is_plain and layer.weight.numel() >= _FEWEST_WEIGHTS and "forward" not in vars(layer)


def _multiply(weight: torch.Tensor, bias: torch.Tensor | None, given: torch.Tensor) -> torch.Tensor:
    if given.dtype != weight.dtype or not given.numel():
        return torch.nn.functional.linear(given, weight, bias)
    return compat.onednn_multiply(given.contiguous(), weight, bias)
