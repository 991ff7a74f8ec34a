"""An auditor's signature over a report that passed its audit."""

import json
from dataclasses import dataclass

from troth.errors import Finding, IntegrityError, UsageError
from troth.ledger.envelopes import Envelope
from troth.ledger.keys import PublicKey, load_public_key
from troth.ledger.sources import Folder
from troth.ledger.statement import STATEMENT_TYPE, place_in_ledger, statement
from troth.records import limits
from troth.records.entries import Finish
from troth.records.layout import COUNTERSIGNATURES
from troth.study._shared.frozen import FrozenStudy
lazy from troth.ledger.private_keys import PrivateKey


@dataclass(frozen=True)
class Countersignature:
    auditor: PublicKey
    replay: str
    is_current: bool
    """False where the study was reported again since."""


def _statement(study: FrozenStudy, auditor: PublicKey, replay: str) -> bytes:
    place = place_in_ledger(study.at_last_finish.entries)
    return statement(study.report_files(), "audit", place | {"auditor": auditor.text, "replay": replay})


def countersign(study: FrozenStudy, key: PrivateKey, replay: str) -> str:
    if not isinstance(study.source, Folder):
        raise UsageError(Finding("read_only", "a zip cannot be countersigned. Unzip it first.", str(study.source.path)))
    name = f"{COUNTERSIGNATURES}/{key.public.id[:16]}.dsse.json"
    study.source.write(name, Envelope.sign(STATEMENT_TYPE, _statement(study, key.public, replay), key).line())
    return name


def countersignatures(study: FrozenStudy) -> list[Countersignature]:
    names = (name for name in study.source.names(COUNTERSIGNATURES) if name.endswith(".dsse.json"))
    return [_verify(study, name) for name in names]


def _verify(study: FrozenStudy, name: str) -> Countersignature:
    content = study.source.read(name, limits.CONTRACT_BYTES) or b""
    try:
        envelope = Envelope.parse(content)
        claim = json.loads(envelope.payload)["predicate"]
        if not claim["auditor"].startswith("ssh-ed25519 "):
            raise ValueError
        auditor, replay = load_public_key(claim["auditor"]), str(claim["replay"])
        if content != envelope.line() or not envelope.is_signed_by(auditor, STATEMENT_TYPE):
            raise ValueError
    except ValueError, KeyError, TypeError, AttributeError, RecursionError, UsageError:
        raise IntegrityError(Finding("countersignature", "this countersignature was edited.", name)) from None
    is_current = bool(study.history.all(Finish)) and envelope.payload == _statement(study, auditor, replay)
    return Countersignature(auditor, replay, is_current)
