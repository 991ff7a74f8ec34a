"""Public OpenSSH ed25519 keys, which verify signatures."""

import base64
import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from troth.errors import Finding, UsageError
from troth.records.canonical import digest

KeySource = str | os.PathLike[str]
"""A key's path, or its text."""

_LARGEST_KEY_FILE = 64_000


@dataclass(frozen=True)
class PublicKey:
    text: str

    @classmethod
    def of(cls, key: Ed25519PublicKey) -> PublicKey:
        return cls(key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode())

    @cached_property
    def _key(self) -> Ed25519PublicKey:
        return Ed25519PublicKey.from_public_bytes(base64.b64decode(self.text.split()[1])[-32:])

    @cached_property
    def id(self) -> str:
        """The key id that securesystemslib computes."""
        public = self._key.public_bytes_raw().hex()
        return digest({"keytype": "ed25519", "scheme": "ed25519", "keyval": {"public": public}})

    @property
    def fingerprint(self) -> str:
        """As `ssh-keygen -l` prints it."""
        hashed = hashlib.sha256(base64.b64decode(self.text.split()[1])).digest()
        return "SHA256:" + base64.b64encode(hashed).decode().rstrip("=")

    def verifies(self, signature: bytes, message: bytes) -> bool:
        try:
            self._key.verify(signature, message)
        except InvalidSignature:
            return False
        return True


def load_public_key(source: KeySource | PublicKey) -> PublicKey:
    if isinstance(source, PublicKey):
        return source
    content, name, _ = read_key_file(source)
    if b"PRIVATE KEY" in content:
        raise bad_key(name, "this is a private key. Give the public one, whose name ends in .pub.")
    try:
        key = serialization.load_ssh_public_key(content)
    except ValueError, UnsupportedAlgorithm:
        raise bad_key(name, "this is not an OpenSSH public key. Give the .pub file of a key.") from None
    if not isinstance(key, Ed25519PublicKey):
        raise bad_key(name, "this is not an ed25519 key. `troth keygen PATH` makes one.")
    return PublicKey.of(key)


def read_key_file(source: KeySource) -> tuple[bytes, str, Path | None]:
    if isinstance(source, str) and ("PRIVATE KEY" in source or source.startswith("ssh-ed25519 ")):
        return source.strip().encode(), "the key given as text", None
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST_KEY_FILE).strip().encode(), str(source), path
    except OSError as error:
        raise bad_key(str(source), f"cannot read this key: {error.strerror}.") from None


def bad_key(where: str, message: str) -> UsageError:
    return UsageError(Finding("key", message, where))
