"""A folder's files as one archive, which is encrypted to the PI and to a key of its own."""

import io
import tarfile
from collections.abc import Mapping

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from troth.ledger.private_keys import PrivateKey


def archive_of(files: Mapping[str, bytes]) -> bytes:
    """The same files give the same bytes. Times are left out, since they could tell a file's class."""
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name in sorted(files):
            member = tarfile.TarInfo(name)
            member.size = len(files[name])
            tar.addfile(member, io.BytesIO(files[name]))
    return archive.getvalue()


def files_in(archive: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
        return {member.name: file.read() for member in tar if member.isfile() and (file := tar.extractfile(member))}


def folder_key(secret: bytes) -> PrivateKey:
    """From 32 random bytes."""
    return PrivateKey(Ed25519PrivateKey.from_private_bytes(secret))
