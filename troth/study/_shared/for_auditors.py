"""Encrypt a study's sealed data and evidence to one auditor. The ledger's digests vouch for each copy."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from troth.errors import Finding, UnavailableError, UsageError
from troth.ledger.keys import PublicKey
from troth.ledger.private_keys import PrivateKey, seal
from troth.records.entries import CellDone, Opening
from troth.records.layout import SEALED_SUFFIX
from troth.study._shared.frozen import FrozenStudy, auditors_copy


def opened_to_auditor(study: FrozenStudy, pi: PrivateKey, auditor: PublicKey) -> dict[str, Callable[[], bytes | None]]:
    """By path, how to make each copy. Data that the study never opened is left out."""
    if pi.public != study.log.keys["PI"]:
        raise UsageError(Finding("key", "only the PI's key opens sealed data to an auditor.", "--key"))
    history = study.history
    opened = {opening.digest for opening in history.all(Opening).values()} - set(history.published)
    pins = history.version.pins.with_keys(
        name for name, pin in history.version.pins.data.items() if pin.digest in opened
    )
    readers = {pin.digest: partial(study.plain_content, pin, pi) for pin in pins}
    transcripts = (history.evidence(done).transcript for done in history.all(CellDone).values())
    files = [*study.sealed_files.withheld(), *(name for name in transcripts if name.endswith(SEALED_SUFFIX))]
    readers |= {name.partition(".")[0]: partial(study.plain_evidence, name, pi) for name in files}

    def encrypted(read: Callable[[], bytes | None]) -> bytes | None:
        with suppress(UnavailableError):
            return seal(read() or b"", auditor)
        return None

    return {auditors_copy(auditor, digest): partial(encrypted, read) for digest, read in readers.items()}
