"""One spelling for any JSON value (RFC 8785), and its digest."""

import hashlib
import json
from typing import Any

import rfc8785

_LARGEST_EXACT_INTEGER = 2**53 - 1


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


def stored_name(content: bytes, suffix: str) -> str:
    """The name of an evidence file with this content."""
    return f"{sha256(content)}.{suffix}"


def as_text(value: Any) -> str:
    """Text as it is, and any other JSON value as it would be written."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
