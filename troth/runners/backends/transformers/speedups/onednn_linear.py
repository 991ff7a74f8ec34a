"""Multiply through oneDNN, as `torch.compile` does. torch's BLAS runs float32 at half that speed on AMD processors."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

_FEWEST_WEIGHTS = 2**16  # below which the call costs more than it saves
_IS_AT_HAND = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")  # type: ignore[no-untyped-call]


@contextmanager
def quick_linear(network: torch.nn.Module) -> Iterator[None]:
    """For inference, by one thread at a time. The numbers stay float32, and the layers are left as they were found."""
    layers = [layer for layer in network.modules() if type(layer) is torch.nn.Linear and _suits(layer)]
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(_multiply, layer.weight, layer.bias)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _suits(layer: torch.nn.Linear) -> bool:
    is_plain = all(own.is_cpu and own.is_contiguous() and own.dtype == torch.float32 for own in layer.parameters())
    return _IS_AT_HAND and is_plain and layer.weight.numel() >= _FEWEST_WEIGHTS and "forward" not in vars(layer)


def _multiply(weight: torch.Tensor, bias: torch.Tensor | None, given: torch.Tensor) -> torch.Tensor:
    if given.dtype != weight.dtype or not given.numel():
        return torch.nn.functional.linear(given, weight, bias)
    product: torch.Tensor = torch.ops.mkldnn._linear_pointwise.default(given.contiguous(), weight, bias, "none", [], "")
    return product
