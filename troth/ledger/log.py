"""Verify the hash-chained log. This takes bytes and does no I/O.

Invariants of a verified log: line 1 is the only freeze, and is signed by the PI key that it names. Each later line
is signed by the key that the freeze names for that entry's role, carries its own line number, and names the digest
of the line before. Each line has one spelling, so no byte of the file can change unnoticed.
"""

import io
import json
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import AliasPath, Field, ValidationError

from troth.errors import Finding, IntegrityError
from troth.ledger.envelopes import Envelope
from troth.ledger.keys import PublicKey
from troth.records.canonical import canonical, sha256
from troth.records.entries import Entry, Freeze, PublicKeyText, Role, Signed
from troth.records.fields import Record
from troth.records.formats import first_fault, read_versioned
from troth.records.layout import LOG_FILE

ENTRY_TYPE = "application/vnd.troth.entry+json"
_LINE_START = b'{"payload":"'


@dataclass(frozen=True)
class Log:
    entries: list[Signed] = field(default_factory=list)
    keys: dict[Role, PublicKey] = field(default_factory=dict)
    length: int = 0
    """The bytes of its whole lines."""
    torn: bytes = b""
    """A last line that a crash cut short. It is not an entry."""


def verify_log(content: bytes, name: str = LOG_FILE) -> Log:
    torn = content[content.rfind(b"\n") + 1 :]
    lines = (line for line in io.BytesIO(content) if line.endswith(b"\n"))
    entries: list[Signed] = []
    keys: dict[Role, PublicKey] = {}
    for number, line in enumerate(lines, 1):
        previous = entries[-1].digest if entries else None
        entries.append(_verify_line(line, number, previous, keys, f"{name}:{number}"))
    # The first line is written at one stroke, and a cut line is the beginning of a whole one.
    if not entries or not _could_be_torn(torn):
        raise _altered(f"{name}:{len(entries) + 1}", "this is neither an entry nor the beginning of one.")
    return Log(entries, keys, len(content) - len(torn), torn)


def _could_be_torn(fragment: bytes) -> bool:
    written = fragment.rstrip(b"\0")  # a power cut can leave zeros where the data had not yet landed
    return written[: len(_LINE_START)] == _LINE_START[: len(written)] and b"}]}" not in written[:-1]


def _verify_line(line: bytes, number: int, previous: str | None, keys: dict[Role, PublicKey], where: str) -> Signed:
    try:
        envelope = Envelope.parse(line)
    except ValueError:
        raise _altered(where, "this line is not a signed entry. It was edited.") from None
    if line == envelope.line()[:-1] + b"\r\n":
        raise _altered(where, "its line ends were converted. Clone the study with its .gitattributes, or as a zip.")
    if line != envelope.line():
        raise _altered(where, "this line was edited.")
    signers = [role for role, key in keys.items() if envelope.is_signed_by(key, ENTRY_TYPE)]
    if keys and not signers:
        raise _altered(where, "no key of this study signed this entry. It was edited, or comes from another study.")
    # Before the format is looked at, so that editing a freeze's version does not pass for a newer Troth's work.
    if not keys and (pi := _named_signer(envelope.payload)) and not envelope.is_signed_by(pi, ENTRY_TYPE):
        raise _altered(where, "the signature on the freeze is wrong. It was edited.")
    entry = _parse_entry(envelope.payload, where)
    if isinstance(entry.body, Freeze) and not keys:
        keys.update({"PI": PublicKey(entry.body.pi), "runner": PublicKey(entry.body.runner)})
        if not envelope.is_signed_by(keys["PI"], ENTRY_TYPE):
            raise _altered(where, "the signature on the freeze is wrong. It was edited.")
    elif not keys or isinstance(entry.body, Freeze):
        raise _altered(where, "a log has one freeze, on its first line. Entries were removed, repeated or moved.")
    elif entry.body.role not in signers:
        raise _altered(where, f"this {entry.body.type} needs the {entry.body.role}'s signature, and has another.")
    if entry.number != number:
        raise _altered(where, f"entry {entry.number} stands on line {number}. Entries were removed, repeated or moved.")
    if entry.previous != previous:
        raise _altered(where, "this entry does not follow the one before. It comes from another study or attempt.")
    return Signed(digest=sha256(envelope.payload), entry=entry, payload=envelope.payload if entry.timestamp else b"")


class _NamesItsSigner(Record):
    pi: PublicKeyText = Field(validation_alias=AliasPath("body", "pi"))


def _named_signer(payload: bytes) -> PublicKey | None:
    with suppress(ValidationError):
        return PublicKey(_NamesItsSigner.model_validate_json(payload).pi)
    return None


def _parse_entry(payload: bytes, where: str) -> Entry:
    try:
        return read_versioned(Entry, payload, where)
    except ValueError as error:
        raise _altered(where, f"this is not an entry that Troth wrote ({first_fault(error)}).") from None


def stamped_bytes(payload: bytes) -> bytes:
    """What the timestamp of an entry covers."""
    return canonical({key: value for key, value in json.loads(payload).items() if key != "timestamp"})


def _altered(where: str, message: str) -> IntegrityError:
    return IntegrityError(Finding("ledger", message, where))
