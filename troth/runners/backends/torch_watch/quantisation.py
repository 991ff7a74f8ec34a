"""What a quantised layer keeps outside its parameters and buffers: the scales that give its packed weights a value."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

_STATE = "quant_state"
_SCALES = re.compile("scale|zero|absmax")
_DEEPEST = 4


def quantisation_state(holder: nn.Module | Tensor, is_packed: bool) -> Iterator[tuple[str, Tensor]]:
    """The numbers in a layer's or a weight's plain attributes, by path. Others may be caches or gradients."""
    for name, value in vars(holder).items():
        if name == _STATE or (is_packed and _SCALES.search(name)):
            yield from _numbers(name, value, _DEEPEST)


def is_packed(tensor: Tensor | None) -> bool:
    if tensor is None or tensor.dtype == torch.bool:
        return False
    return tensor.element_size() == 1 or tensor.dtype == torch.int32


def hides_its_value(tensor: Tensor) -> bool:
    """Whether it wraps other tensors, or is packed and carries some that `quantisation_state` does not give."""
    if hasattr(tensor, "__tensor_flatten__"):
        return True
    carried = (name for name, value in vars(tensor).items() if isinstance(value, Tensor))
    return is_packed(tensor) and any(name != _STATE and not _SCALES.search(name) for name in carried)


def _numbers(path: str, value: Any, depth: int) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, int | float):
        yield path, torch.tensor(value, dtype=torch.float64, device="cpu")
    elif hasattr(value, "__array_interface__") and value.dtype.kind in "biuf":
        yield path, torch.tensor(value.copy(), device="cpu")
    elif depth and not callable(value):
        if isinstance(value, list | tuple):
            value = dict(enumerate(value))
        for key, part in (value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).items():
            yield from _numbers(f"{path}.{key}", part, depth - 1)
