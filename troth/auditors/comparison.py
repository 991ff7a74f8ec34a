"""Compare JSON values, allowing numbers the slack that another machine needs."""

from collections.abc import Iterator
from typing import Any

from troth.records.fields import Location


def mismatches(
    recorded: Any, computed: Any, tolerance: float, at: Location = ()
) -> Iterator[tuple[Location, Any, Any]]:
    """Each place where the two differ, with both values. `tolerance` is relative for numbers above 1."""
    if recorded == computed:
        return
    if isinstance(recorded, dict) and isinstance(computed, dict):
        for key in recorded | computed:
            yield from mismatches(recorded.get(key), computed.get(key), tolerance, (*at, key))
    elif isinstance(recorded, list) and isinstance(computed, list) and len(recorded) == len(computed):
        for index, pair in enumerate(zip(recorded, computed, strict=True)):
            yield from mismatches(pair[0], pair[1], tolerance, (*at, index))
    elif not (
        isinstance(recorded, float)
        and isinstance(computed, float)
        and abs(recorded - computed) <= tolerance * max(1, abs(recorded))
    ):
        yield at, recorded, computed
