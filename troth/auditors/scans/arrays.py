"""The arrays of numbers that a file or a text holds."""

import io
import json
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from troth.records.tensors import Tensor, read_tensors

NUMBER = re.compile(r"(?<![\w.])-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w)")
_NPY_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def stored_arrays(content: bytes) -> list[NDArray[Any]] | None:
    """The numeric arrays of a .npy or safetensors file. None for any other."""
    with suppress(ValueError, KeyError, TypeError, SyntaxError):
        if content.startswith(b"\x93NUMPY"):
            file = io.BytesIO(content)
            shape, is_fortran, dtype = _NPY_HEADERS[np.lib.format.read_magic(file)](file)
            values = np.frombuffer(content, dtype, math.prod(shape), file.tell())
            return [values.reshape(shape, order="F" if is_fortran else "C")] if dtype.kind in "biuf" else None
        if content[8:9] == b"{":
            return [tensor.values for tensor in read_tensors(_without_metadata(content)).values()]
    return None


def numbers_in(text: str) -> NDArray[np.float64]:
    return np.array([float(number) for number in NUMBER.findall(text)], np.float64)


def as_tensor(values: NDArray[Any] | bytes) -> Tensor:
    array = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else values
    return Tensor(array.tobytes(), array)


def _without_metadata(content: bytes) -> bytes:
    """A state may have none, but libraries write it into their files."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    bare = json.dumps({name: header[name] for name in header if name != "__metadata__"}, separators=(",", ":"))
    return len(bare).to_bytes(8, "little") + bare.encode() + content[end:]
