"""Every private name of torch and transformers that Troth uses. A new release of either may move any of them.

If a guard needs one that is missing, the result is a UsageError. If a speed-up does, its self-test leaves it off.
Importing this module does not import torch.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from pkgutil import resolve_name
from typing import Any

lazy import torch
lazy from torch import Tensor, nn
lazy from torch.utils.hooks import RemovableHandle

from troth.errors import Finding, UsageError
from troth.libraries import require_libraries

OPTIMISER_IMPORT = "torch._dynamo"
"""What the first optimiser of a process imports."""

GENERATION_BOOKKEEPING = ("_from_model_config",)
"""Keys of a generation config that are not settings."""

_BATCH_NORM = "torch.nn.modules.batchnorm:_BatchNorm"
_ANY_NORM = "torch.nn.modules.batchnorm:_NormBase"
_DISABLE_TRANSFORMS = "torch:_C._DisableFuncTorch"
_IS_WRAPPED = "torch:_C._functorch.is_functorch_wrapped_tensor"
_UNWRAP = "torch:_C._functorch.get_unwrapped"


def require_hook_counts() -> None:
    """Raises UsageError unless `count_hooks` sees the hooks of a module."""
    layer = _lookup("torch:nn.Identity")()
    layer.register_forward_pre_hook(lambda *_: None)
    layer.register_forward_hook(lambda *_: None)
    try:
        if count_hooks(layer) != 2:
            raise _unsupported("keeps a module's hooks in another place")
    except AttributeError as error:
        raise _unsupported(f"has no Module.{error.name}") from None


def require_module_internals() -> None:
    """Raises UsageError unless a module's tensors can be watched.

    Call it before any hook is in place: an error inside a hook goes to the watched code, which may swallow it.
    """
    require_libraries("watching a module", "torch")
    for name in (_BATCH_NORM, _ANY_NORM, _DISABLE_TRANSFORMS, _IS_WRAPPED, _UNWRAP):
        _lookup(name)
    torch = _lookup("torch")
    layer = torch.nn.BatchNorm1d(1, device="cpu")  # which draws no random number
    layer.register_buffer("unsaved", torch.zeros(1, device="cpu"), persistent=False)
    layer.add_module("child", torch.nn.Identity())
    expected = {(name, name != "unsaved") for name, _ in (*layer.named_parameters(), *layer.named_buffers())}
    try:
        found = {(name, is_saved) for name, _, is_saved in direct_tensors(layer)}
        if found != expected or dict(direct_children(layer)) != dict(layer.named_children()):
            raise _unsupported("keeps a module's tensors in another place")
    except AttributeError as error:
        raise _unsupported(f"has no Module.{error.name}") from None
    if not (is_batch_norm(layer) and is_norm(layer)):
        raise _unsupported("has another base class for batch norms")


def count_hooks(layer: nn.Module) -> int:
    return len(layer._forward_hooks) + len(layer._forward_pre_hooks)


def direct_tensors(layer: nn.Module) -> Iterator[tuple[str, Tensor | None, bool]]:
    """Each parameter and buffer, and whether a state dict has it. The public iterators skip those that are None."""
    for name, tensor in (*layer._parameters.items(), *layer._buffers.items()):  # in TorchScript, these are no dicts
        yield name, tensor, name not in layer._non_persistent_buffers_set


def direct_children(layer: nn.Module) -> Iterable[tuple[str, nn.Module | None]]:
    """A child with two names comes twice, which `named_children` does not give."""
    return layer._modules.items()


def is_batch_norm(layer: nn.Module) -> bool:
    return isinstance(layer, _lookup(_BATCH_NORM))


def is_norm(layer: nn.Module) -> bool:
    """Of a kind that can keep running statistics."""
    return isinstance(layer, _lookup(_ANY_NORM))


def outside_transforms() -> AbstractContextManager[None]:
    """In this block, torch.func.grad and vmap do not wrap the results of operations."""
    block: AbstractContextManager[None] = _lookup(_DISABLE_TRANSFORMS)()
    return block


def unwrapped(tensor: Tensor) -> Tensor:
    """Inside torch.func.grad or vmap, a tensor is a wrapper that holds no memory."""
    while _lookup(_IS_WRAPPED)(tensor):
        tensor = _lookup(_UNWRAP)(tensor)
    return tensor


def remove_global_hook(handle: RemovableHandle) -> None:
    """The handle of a hook that takes keywords leaves an entry behind, which no guard depends on."""
    handle.remove()
    getattr(_lookup("torch.nn.modules.module"), "_global_forward_hooks_with_kwargs", {}).pop(handle.id, None)


def onednn_multiply(given: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """As `torch.nn.functional.linear`, for contiguous float32 tensors."""
    product: Tensor = _lookup("torch:ops.mkldnn._linear_pointwise.default")(given, weight, bias, "none", [], "")
    return product


@cache
def _lookup(name: str) -> Any:
    try:
        return resolve_name(name)
    except ImportError, AttributeError:
        raise _unsupported(f"has no {name.replace(':', '.')}") from None


def _unsupported(how: str) -> UsageError:
    message = (
        f"torch {torch.__version__} {how}, so the guards cannot watch a model. Upgrade Troth, or use an older torch."
    )
    return UsageError(Finding("unsupported_torch", message))
