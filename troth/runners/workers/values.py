"""Inside a worker: turn what a study's function takes and returns into JSON and safetensors, and back."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
lazy import torch
lazy from safetensors.torch import load, save

Fields = dict[str, Any]
"""Those of a wire.Reply."""


class WrongReturnError(Exception):
    """A study's function returned something that cannot be used."""


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def load_state(content: bytes, torch_tensors: tuple[str, ...]) -> dict[str, Any]:
    if not content:
        return {}
    if not torch_tensors:
        return {name: array.copy() for name, array in sorted(safetensors.numpy.load(content).items())}
    return {name: value if name in torch_tensors else value.numpy() for name, value in sorted(load(content).items())}


def save_tensors(tensors: Mapping[str, Any]) -> bytes:
    if not any(map(_is_torch, tensors.values())):
        return safetensors.numpy.save({name: np.array(array, order="C") for name, array in tensors.items()})
    as_torch = {
        name: value if _is_torch(value) else torch.from_numpy(np.array(value)) for name, value in tensors.items()
    }
    return save({name: value.detach().to_dense().contiguous().clone() for name, value in as_torch.items()})


def check_tensor(value: object, what: str) -> None:
    is_array = isinstance(value, np.ndarray | np.generic)
    if not (_is_torch(value) or (is_array and np.asarray(value).dtype.kind in "biuf")):
        kind = f"an array of {np.asarray(value).dtype}" if is_array else type(value).__name__
        advice = "To keep text or a fitted object, store its bytes: `np.frombuffer(json.dumps(x).encode(), np.uint8)`."
        raise WrongReturnError(f"{what} must be a torch tensor or a numpy array of numbers, but is {kind}. {advice}")
    tensor: Any = value
    if (tensor.is_meta or tensor.is_quantized) if _is_torch(value) else tensor.dtype.itemsize > 8:
        raise WrongReturnError(f"{what} is a meta, quantised or extended tensor. Convert it to a plain one.")


def named_tensors(state: object, source: str, as_one_row: bool = False) -> tuple[Fields, bytes]:
    if not isinstance(state, Mapping):
        kind = type(state).__name__
        raise WrongReturnError(f"{source} must return a dict of named tensors, {{}} for none, but returned {kind}.")
    for name, value in state.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise WrongReturnError(f"{source} must name its tensors with text, but used {name!r}.")
        check_tensor(value, f'"{name}", returned by {source},')
    saved = save_tensors({name: value[None] for name, value in state.items()} if as_one_row else state)
    return {"torch_tensors": [name for name, value in state.items() if _is_torch(value)]}, saved


def one_for_each(returned: Any, count: int, source: str) -> list[Any]:
    if not isinstance(returned, list | tuple) and not getattr(returned, "ndim", 0):
        kind = type(returned).__name__
        raise WrongReturnError(f"{source} must return a list, one for each input, but returned {kind}.")
    if len(returned) != count:
        raise WrongReturnError(f"{source} was given {count:,} inputs, but returned a list of {len(returned):,}.")
    return list(returned)


def named_numbers(named: object, source: str) -> dict[str, float | None]:
    if not isinstance(named, Mapping):
        raise WrongReturnError(f"{source} must give a dict of named numbers, but gave {type(named).__name__}.")
    return {str(name): finite_number(value, source) for name, value in named.items()}


def finite_number(value: Any, source: str) -> float | None:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(value, int | float):
        raise WrongReturnError(f"{source} must give a number, but gave {type(value).__name__}.")
    return float(value) if math.isfinite(value) else None


def plain_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) or _is_torch(value):
        return value.tolist()
    raise WrongReturnError(f"an answer must be text, a number, or lists and dicts of them, not {type(value).__name__}.")
