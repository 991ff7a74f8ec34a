"""One spelling for any JSON value (RFC 8785), its digest, and the difference between two values."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import rfc8785

from troth.records.yaml_reader import Location, dotted

_LARGEST_EXACT_INTEGER = 2**53 - 1
_ABSENT = object()


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def portable(value: Any) -> Any:
    """The value with large integers as text, since RFC 8785 has only doubles."""
    if isinstance(value, dict):
        return {key: portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    if isinstance(value, int) and abs(value) > _LARGEST_EXACT_INTEGER:
        return str(int(value))
    return value


def canonical(value: Any) -> bytes:
    return rfc8785.dumps(portable(value))


def digest(value: Any) -> str:
    return sha256(canonical(value))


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
