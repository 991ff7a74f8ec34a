"""Private keys, which both sign and open sealed data."""

import os
from collections.abc import Callable
from pathlib import Path

import pyrage
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from troth.errors import Finding, IntegrityError
from troth.ledger.keys import KeySource, PublicKey, bad_key, read_key_file

PASSPHRASE_VARIABLE = "TROTH_PASSPHRASE"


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
        raise bad_key(str(taken), "this exists already, and a key is never overwritten. Choose another path.")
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
    content, name, path = read_key_file(source)
    if content.startswith(b"ssh-"):
        raise bad_key(name, "this is a public key. Give the private one, whose name has no .pub.")
    try:
        try:
            key = serialization.load_ssh_private_key(content, None)
        except TypeError:
            key = _unlock(content, name, ask)
    except ValueError, UnsupportedAlgorithm:
        raise bad_key(name, "this is not an OpenSSH private key. `troth keygen PATH` makes one.") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise bad_key(name, "this is not an ed25519 key. `troth keygen PATH` makes one.")
    return PrivateKey(key, path)


def _unlock(content: bytes, name: str, ask: Callable[[str], str] | None) -> serialization.SSHPrivateKeyTypes:
    passphrase = os.environ.get(PASSPHRASE_VARIABLE) or (ask(name) if ask else "")
    if not passphrase:
        raise bad_key(name, f"this key has a passphrase. Set {PASSPHRASE_VARIABLE}, or run in a terminal.")
    try:
        return serialization.load_ssh_private_key(content, passphrase.encode())
    except ValueError:
        raise bad_key(name, "the passphrase is wrong.") from None
