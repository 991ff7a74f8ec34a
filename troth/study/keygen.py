"""`troth keygen`: a new OpenSSH ed25519 key."""

from pathlib import Path

from troth.ledger.private_keys import generate_key
from troth.study.outcome import Outcome, PathArgument


def keygen(path: PathArgument, *, passphrase: str = "") -> Outcome:
    """Write the private key to `path`, and the public one beside it with .pub added."""
    public = generate_key(private := Path(path).expanduser(), passphrase)
    return Outcome(
        f"Wrote {private} and {private}.pub ({public.fingerprint}).",
        notes=("Keep the private key outside the study. Sealed data cannot be opened without the PI's.",),
        details={"private_key": str(private), "public_key": f"{private}.pub", "fingerprint": public.fingerprint},
    )
