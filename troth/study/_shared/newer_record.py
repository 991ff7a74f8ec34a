"""What can still be told of a record that asks for an upgrade. Looking newer must not hide a broken signature."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from pydantic import AliasPath, Field, ValidationError

from troth.errors import Finding, IntegrityError, UnavailableError, UpgradeError
from troth.ledger.envelopes import Envelope
from troth.ledger.evidence import EVIDENCE_FOLDER, read_evidence
from troth.ledger.keys import PublicKey
from troth.ledger.open_source import open_source
from troth.ledger.sources import Source
from troth.records import limits
from troth.records.canonical import sha256
from troth.records.entries import Body, PublicKeyText
from troth.records.fields import Digest, Record, Stored
from troth.records.formats import FORMAT, MAJOR
from troth.records.layout import LOG_FILE
from troth.study._shared.record import SignedRecord, require_none

_BY_PI = {kind.model_fields["type"].default for kind in get_args(Body) if getattr(kind, "role", None) == "PI"}


class _Link(Record):
    """What every entry has, up to the last minor version of today's format."""

    format: str = Field(FORMAT, pattern=rf"^{MAJOR}\.")
    number: int
    previous: Digest | None
    files: tuple[Stored, ...]
    sealed: dict[Stored, Stored] = Field(default_factory=dict)
    type: str = Field(validation_alias=AliasPath("body", "type"))


class _NamesItsRunner(Record):
    runner: PublicKeyText = Field(validation_alias=AliasPath("body", "runner"))


def as_tampering(
    error: IntegrityError | UpgradeError, study: Path, trusted: PublicKey, heads: Sequence[str]
) -> IntegrityError:
    """The tampering that `error` is, or that it would hide. Where there is none, it is raised again."""
    if isinstance(error, IntegrityError):
        return error
    try:
        _check(open_source(study), trusted, heads)
    except IntegrityError as tampering:
        return tampering
    raise error


def _check(source: Source, trusted: PublicKey, heads: Sequence[str]) -> None:
    try:
        record = SignedRecord(source)
    except UpgradeError:
        require_none(_contradictions(source, trusted, heads))
    else:
        record.require_trust(trusted)
        require_none(
            record.missing_witnesses(heads), record.altered_evidence(), record.altered_files(), record.cut_tail()
        )


def _contradictions(source: Source, trusted: PublicKey, heads: Sequence[str]) -> Iterator[Finding]:
    """The first fault in a log that cannot be read whole. A newer entry may bring in other keys or envelopes."""
    keys, digests, is_known = {trusted.id: trusted}, list[str](), True
    for number, line in enumerate((source.read(LOG_FILE, limits.TEXT_BYTES) or b"").split(b"\n")[:-1], 1):
        where = f"{LOG_FILE}:{number}"
        try:
            envelope = Envelope.parse(line)
        except ValueError:
            return
        if (key := keys.get(envelope.key_id)) is None:
            if number == 1:
                yield Finding("untrusted", f"signer not trusted: {trusted.fingerprint} did not sign the freeze.", where)
            return
        if not envelope.is_signed_by(key, envelope.payload_type):
            yield Finding("ledger", "the signature on this entry is wrong. It was edited.", where)
            return
        with suppress(ValidationError):
            if number == 1:
                runner = PublicKey(_NamesItsRunner.model_validate_json(envelope.payload).runner)
                keys[runner.id] = runner
        try:
            link = _Link.model_validate_json(envelope.payload)
        except ValidationError:
            is_known = False
        else:
            if (link.number, link.previous) != (number, digests[-1] if digests else None):
                yield Finding("ledger", "entries were removed, repeated or moved here.", where)
                return
            if link.type in _BY_PI and key != trusted:
                yield Finding("ledger", f"this {link.type} needs the PI's signature, and has another.", where)
                return
            for name in link.files:
                is_needed = name not in link.sealed.values()  # a later entry may have the file in the open
                with suppress(UnavailableError):
                    if is_needed or source.read(f"{EVIDENCE_FOLDER}/{name}") is not None:
                        read_evidence(source, name)
        digests.append(sha256(envelope.payload))
    for head in heads if is_known else ():
        if not any(digest.startswith(head) for digest in digests):
            yield Finding("witness", f"the witnessed head {head} is not in the ledger.", LOG_FILE)
