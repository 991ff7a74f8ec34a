"""Multiply through oneDNN, as `torch.compile` does. torch's BLAS runs float32 at half that speed on AMD processors."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from troth.runners.model import WatchedModel

_FEWEST_WEIGHTS = 2**16  # below which the call costs more than it saves
_IS_AT_HAND = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")  # type: ignore[no-untyped-call]


class QuickLinear(TorchFunctionMode):
    """For inference only. The numbers stay float32, and the model is not touched."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and not kwargs and _suits(args[0], args[1]):
            given, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
            return torch.ops.mkldnn._linear_pointwise(given.contiguous(), weight, bias, "none", [], "")
        return func(*args, **(kwargs or {}))


def quick_linear(model: WatchedModel) -> AbstractContextManager[Any]:
    """The mode sees every operation, which is a cost, so a model that cannot gain goes without it."""
    weight = model.embeddings.weight
    gains = _IS_AT_HAND and weight.is_cpu and weight.dtype == torch.float32 and model.hidden_size**2 >= _FEWEST_WEIGHTS
    return QuickLinear() if gains else nullcontext()


def _suits(given: torch.Tensor, weight: torch.Tensor) -> bool:
    is_plain = weight.is_cpu and weight.is_contiguous() and given.dtype == weight.dtype == torch.float32
    return _IS_AT_HAND and is_plain and weight.numel() >= _FEWEST_WEIGHTS and given.numel() > 0
