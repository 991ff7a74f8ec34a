"""Read safetensors with numpy alone, and trust nothing in them."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors
from blake3 import blake3
from numpy.typing import NDArray

from troth.records import limits

_DTYPES = {
    "BOOL": "u1", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4", "U64": "<u8",
    "I64": "<i8", "F16": "<f2", "BF16": "<u2", "F32": "<f4", "F64": "<f8", "C64": "<f4", "F8_E4M3": "u1",
    "F8_E5M2": "u1",
}  # fmt: skip
_HEADER_PADDING = 7


@dataclass(frozen=True)
class Tensor:
    content: bytes
    values: NDArray[Any]
    """bfloat16 is widened to float32, a complex number is two floats, and 8-bit floats are their bytes."""

    @property
    def digest(self) -> str:
        return blake3(f"{self.values.dtype}{self.values.shape}".encode()).update(self.content).hexdigest()


def read_tensors(content: bytes) -> dict[str, Tensor]:
    """The tensors by name. Raises ValueError where the file holds anything else, which could be smuggled text."""
    try:
        parts = dict(safetensors.deserialize(content))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"not valid safetensors ({error})") from None
    if len(parts) > limits.STATE_TENSORS:
        raise ValueError(f"{len(parts):,} tensors are over the limit of {limits.STATE_TENSORS:,}")
    length = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + length])
    bare = {name: {key: header[name][key] for key in ("dtype", "shape", "data_offsets")} for name in parts}
    if length > len(json.dumps(bare, separators=(",", ":"), ensure_ascii=False).encode()) + _HEADER_PADDING:
        raise ValueError("the safetensors header holds more than names and shapes")
    return {name: _tensor(name, **parts[name]) for name in sorted(parts)}


def _tensor(name: str, dtype: str, shape: list[int], data: bytes) -> Tensor:
    if dtype not in _DTYPES:
        raise ValueError(f'"{name}" has the type {dtype}, which Troth does not read')
    values: NDArray[Any] = np.frombuffer(data, _DTYPES[dtype])
    if dtype == "BF16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return Tensor(bytes(data), values.reshape([*shape, 2] if dtype == "C64" else shape))
