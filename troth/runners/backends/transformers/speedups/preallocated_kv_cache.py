"""Write each new token's keys and values in place. transformers copies the whole cache for every token."""

from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

_SPARE_PLACES = 16


class _PreallocatedLayer(DynamicLayer):  # type: ignore[no-untyped-call]
    """Its keys and values are the first places of longer buffers, which are made anew when full or when rows leave."""

    keys: Any
    values: Any
    _storage: tuple[torch.Tensor, ...] = ()

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *_: Any, **__: Any) -> tuple[Any, Any]:
        start = self.get_seq_length()
        end = start + key_states.shape[2]
        if not self._storage or len(self._storage[0]) != len(key_states) or self._storage[0].shape[2] < end:
            self._storage = tuple(_lengthened(held, end + _SPARE_PLACES) for held in (self.keys, self.values))
        for buffer, added in zip(self._storage, (key_states, value_states), strict=True):
            buffer[:, :, start:end] = added
        self.keys, self.values = (buffer[:, :, :end] for buffer in self._storage)
        return self.keys, self.values


def preallocate(cache: Any) -> None:
    """For a cache of plain layers that holds something."""
    for index, layer in enumerate(cache.layers):
        cache.layers[index] = preallocated = _PreallocatedLayer()  # type: ignore[no-untyped-call]
        vars(preallocated).update(vars(layer))


def matches_plain_cache() -> bool:
    """Through what one forward pass cannot show: a write in place, a buffer that fills, and a row that leaves."""
    caches: list[Any] = [DynamicCache(), DynamicCache()]
    rows = 2
    for step, places in enumerate((1, 1, 1, _SPARE_PLACES, 1, 1)):
        if step == 1:
            preallocate(caches[0])
        if step == 4:
            rows = 1
            for cache in caches:
                cache.batch_select_indices(torch.tensor([False, True]))
        keys = torch.arange(rows * places * 2.0).view(rows, 1, places, 2) + 100 * step
        if not all(map(torch.equal, *(cache.update(keys, -keys, 0) for cache in caches), strict=False)):
            return False
    return True


def _lengthened(held: torch.Tensor, places: int) -> torch.Tensor:
    buffer = held.new_empty(*held.shape[:2], places, held.shape[3])
    buffer[:, :, : held.shape[2]] = held
    return buffer
