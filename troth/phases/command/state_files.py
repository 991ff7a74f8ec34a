"""The files that a learn command leaves, as one state, and back. Nothing is unpickled.

The tensors of FILE.safetensors are named `FILE.safetensors:NAME`, and those of state.safetensors keep their own names.
Any other file is one tensor of bytes, `file:PATH`. For a safetensors file, that tensor holds its metadata, if any.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import safetensors

OPAQUE = "file:"

_SUFFIX = ".safetensors"
_PLAIN = f"state{_SUFFIX}"
_METADATA = "__metadata__"

Parts = dict[str, dict[str, Any]]
"""Each tensor's dtype, shape and data."""


def state_of_files(files: Mapping[str, bytes]) -> bytes:
    """Raises ValueError for a damaged safetensors file."""
    state: Parts = {}
    for path, content in files.items():
        if path.endswith(_SUFFIX):
            try:
                state |= {
                    name if path == _PLAIN else f"{path}:{name}": part for name, part in parts_of(content).items()
                }
            except safetensors.SafetensorError as error:
                raise ValueError(f"{path} is not valid safetensors ({error})") from None
            if not (metadata := json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get(_METADATA)):
                continue
            content = json.dumps(metadata, sort_keys=True).encode()
        state[OPAQUE + path] = {"dtype": "U8", "shape": [len(content)], "data": content}
    return _saved(state, {})


def files_of_state(state: bytes) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    tensors: dict[str, Parts] = defaultdict(dict)
    for name, part in parts_of(state).items() if state else ():
        stem, suffix, own_name = name.partition(f"{_SUFFIX}:")
        if name.startswith(OPAQUE):
            files[name.removeprefix(OPAQUE)] = bytes(part["data"])
        else:
            tensors[stem + _SUFFIX if suffix else _PLAIN][own_name if suffix else name] = part
    # Metadata that a condition has zeroed is left out.
    return files | {
        path: _saved(named, json.loads(files.get(path, b"").strip(b"\0") or b"{}")) for path, named in tensors.items()
    }


def parts_of(content: bytes) -> Parts:
    return dict(safetensors.deserialize(content))  # type: ignore[no-untyped-call]


def _saved(parts: Parts, metadata: dict[str, str]) -> bytes:
    """The library's writers need a framework that knows each dtype. Wide types go first, which aligns them all."""
    names = sorted(parts, key=lambda name: (-len(parts[name]["data"]) // max(1, math.prod(parts[name]["shape"])), name))
    header: dict[str, Any] = {_METADATA: metadata} if metadata else {}
    end = 0
    for name in names:
        start, end = end, end + len(parts[name]["data"])
        header[name] = {"dtype": parts[name]["dtype"], "shape": parts[name]["shape"], "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *(parts[name]["data"] for name in names)])
