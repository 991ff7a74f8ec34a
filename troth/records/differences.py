"""The differences between two JSON values, in words."""

import json
from collections.abc import Iterator
from typing import Any

from troth.records.canonical import canonical
from troth.records.fields import Location, dotted

_ABSENT = object()


def differences(old: Any, new: Any, location: Location = ()) -> Iterator[tuple[str, str, str]]:
    """Each key whose value differs, as (key, old, new) in readable form."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, _ABSENT), new.get(key, _ABSENT), (*location, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and old and isinstance(old[0], dict):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(pair[0], pair[1], (*location, index))
    elif old is _ABSENT or new is _ABSENT or canonical(old) != canonical(new):
        yield dotted(location), _shown(old), _shown(new)


def _shown(value: Any) -> str:
    return "(absent)" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
