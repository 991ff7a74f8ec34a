"""Digests of torch tensors, as they are: never cast, and never skipped."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from blake3 import blake3

from troth.runners.backends.torch_watch.quantisation import hides_its_value
from troth.runners.machine import usable_cores

_MOST_THREADS = 8  # each may hold a GPU's tensor in memory


def digest_tensors(tensors: Sequence[torch.Tensor], is_threaded: bool = True) -> list[str | None]:
    """A thread for each tensor, since most are too small for BLAKE3's own threads to gain."""
    if not is_threaded:
        return list(map(digest_tensor, tensors))
    with ThreadPoolExecutor(min(_MOST_THREADS, usable_cores())) as threads:
        return list(threads.map(digest_tensor, tensors))


def digest_tensor(tensor: torch.Tensor) -> str | None:
    """None for a tensor whose bytes are not all of its value."""
    if (memory := _bytes_of(tensor)) is None:
        return None
    hasher = blake3(f"{tensor.dtype}{list(tensor.shape)}".encode())
    return hasher.update(memory.cpu().numpy().data).hexdigest()


def checksum(tensor: torch.Tensor) -> str | None:
    """Quicker than a digest, and taken on the tensor's own device. It misses changes that cancel in a sum."""
    memory = _bytes_of(tensor)
    if memory is None or len(memory) % 8 or memory.storage_offset() % 8:
        return digest_tensor(tensor)
    return f"{tensor.dtype}{list(tensor.shape)}{memory.view(torch.int64).sum().item()}"


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor | None:
    if tensor.is_meta or tensor.is_quantized or tensor.layout != torch.strided or torch.nn.parameter.is_lazy(tensor):
        return None
    if hides_its_value(tensor):
        return None
    flat = tensor.detach().resolve_conj().resolve_neg().reshape(-1).contiguous()
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)  # one number is contiguous with any stride
