"""OpenSSH ed25519 keys, which both sign and open sealed data."""

import base64
import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyrage
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from troth.errors import Finding, IntegrityError, UsageError
from troth.records.canonical import digest

KeySource = str | os.PathLike[str]
"""A key's path, or its text."""

PASSPHRASE_VARIABLE = "TROTH_PASSPHRASE"
_LARGEST_KEY_FILE = 64_000


@dataclass(frozen=True)
class PublicKey:
    text: str

    @classmethod
    def of(cls, key: Ed25519PublicKey) -> "PublicKey":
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


class PrivateKey:
    def __init__(self, key: Ed25519PrivateKey, path: Path | None = None) -> None:
        self._key = key
        self.path = path
        self.public = PublicKey.of(key.public_key())

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)

    def unseal(self, sealed: bytes, where: str) -> bytes:
        # pyrage cannot read a key with a passphrase, so it gets a plain copy that stays in memory.
        plain_key = self._key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, serialization.NoEncryption())
        try:
            return bytes(pyrage.decrypt(sealed, [pyrage.ssh.Identity.from_buffer(plain_key)]))
        except pyrage.DecryptError as error:
            raise IntegrityError(Finding("sealed", f"this key does not open it ({error}).", where)) from None


def seal(content: bytes, *readers: PublicKey) -> bytes:
    """Encrypt in the age format, so that `age -d -i KEY` opens it as well."""
    return bytes(pyrage.encrypt(content, [pyrage.ssh.Recipient.from_str(key.text) for key in dict.fromkeys(readers)]))


def generate_key(path: Path, passphrase: str = "") -> PublicKey:
    """Write a private key to `path`, and its public half beside it with .pub added."""
    public_path = path.with_name(path.name + ".pub")
    for taken in filter(os.path.lexists, (path, public_path)):
        raise _bad_key(str(taken), "this exists already, and a key is never overwritten. Choose another path.")
    key = Ed25519PrivateKey.generate()
    lock = serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, lock))
        file.flush()
        os.fsync(file.fileno())
    public = PublicKey.of(key.public_key())
    public_path.write_text(public.text + "\n", encoding="utf-8")
    return public


def load_private_key(source: KeySource | PrivateKey, ask: Callable[[str], str] | None = None) -> PrivateKey:
    """Read a private key. Its passphrase, if it has one, comes from the environment or else from `ask`."""
    if isinstance(source, PrivateKey):
        return source
    content, name, path = _read(source)
    if content.startswith(b"ssh-"):
        raise _bad_key(name, "this is a public key. Give the private one, whose name has no .pub.")
    try:
        try:
            key = serialization.load_ssh_private_key(content, None)
        except TypeError:
            key = _unlock(content, name, ask)
    except (ValueError, UnsupportedAlgorithm):
        raise _bad_key(name, "this is not an OpenSSH private key. `troth keygen PATH` makes one.") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise _bad_key(name, "this is not an ed25519 key. `troth keygen PATH` makes one.")
    return PrivateKey(key, path)


def load_public_key(source: KeySource | PublicKey) -> PublicKey:
    if isinstance(source, PublicKey):
        return source
    content, name, _ = _read(source)
    if b"PRIVATE KEY" in content:
        raise _bad_key(name, "this is a private key. Give the public one, whose name ends in .pub.")
    try:
        key = serialization.load_ssh_public_key(content)
    except (ValueError, UnsupportedAlgorithm):
        raise _bad_key(name, "this is not an OpenSSH public key. Give the .pub file of a key.") from None
    if not isinstance(key, Ed25519PublicKey):
        raise _bad_key(name, "this is not an ed25519 key. `troth keygen PATH` makes one.")
    return PublicKey.of(key)


def _unlock(content: bytes, name: str, ask: Callable[[str], str] | None) -> serialization.SSHPrivateKeyTypes:
    passphrase = os.environ.get(PASSPHRASE_VARIABLE) or (ask(name) if ask else "")
    if not passphrase:
        raise _bad_key(name, f"this key has a passphrase. Set {PASSPHRASE_VARIABLE}, or run in a terminal.")
    try:
        return serialization.load_ssh_private_key(content, passphrase.encode())
    except ValueError:
        raise _bad_key(name, "the passphrase is wrong.") from None


def _read(source: KeySource) -> tuple[bytes, str, Path | None]:
    if isinstance(source, str) and ("PRIVATE KEY" in source or source.startswith("ssh-ed25519 ")):
        return source.strip().encode(), "the key given as text", None
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST_KEY_FILE).strip().encode(), str(source), path
    except OSError as error:
        raise _bad_key(str(source), f"cannot read this key: {error.strerror}.") from None


def _bad_key(where: str, message: str) -> UsageError:
    return UsageError(Finding("key", message, where))
