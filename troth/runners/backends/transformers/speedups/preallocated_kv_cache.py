"""Write each new token's keys and values in place. transformers copies the whole cache for every token."""

from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

_SPARE_PLACES = 16


class _RoomyLayer(DynamicLayer):  # type: ignore[no-untyped-call]
    """Its keys and values are the first places of longer tensors, which are made anew when full or when rows leave."""

    keys: Any
    values: Any
    _rooms: tuple[torch.Tensor, ...] = ()

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *_: Any, **__: Any) -> tuple[Any, Any]:
        start = self.get_seq_length()
        end = start + key_states.shape[2]
        if not self._rooms or len(self._rooms[0]) != len(key_states) or self._rooms[0].shape[2] < end:
            self._rooms = tuple(_lengthened(held, end + _SPARE_PLACES) for held in (self.keys, self.values))
        for room, added in zip(self._rooms, (key_states, value_states), strict=True):
            room[:, :, start:end] = added
        self.keys, self.values = (room[:, :, :end] for room in self._rooms)
        return self.keys, self.values


def make_room(cache: Any) -> None:
    """For a cache of plain layers that holds something."""
    for index, layer in enumerate(cache.layers):
        cache.layers[index] = roomy = _RoomyLayer()  # type: ignore[no-untyped-call]
        vars(roomy).update(vars(layer))


def _lengthened(held: torch.Tensor, places: int) -> torch.Tensor:
    room = held.new_empty(*held.shape[:2], places, held.shape[3])
    room[:, :, : held.shape[2]] = held
    return room
