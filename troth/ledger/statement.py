"""The in-toto statement that is signed over a report's files."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from troth.records.canonical import sha256
from troth.records.entries import Signed
from troth.records.layout import REPORT_FOLDER

STATEMENT_TYPE = "application/vnd.in-toto+json"
STATEMENT_FILE = f"{REPORT_FOLDER}/verdict.dsse.json"


def statement(files: Mapping[str, bytes], kind: str, predicate: Mapping[str, Any]) -> bytes:
    fields = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": sha256(files[name])}} for name in sorted(files)],
        "predicateType": f"urn:troth:{kind}:1",
        "predicate": predicate,
    }
    return json.dumps(fields).encode()


def place_in_ledger(entries: Sequence[Signed]) -> dict[str, Any]:
    return {"freeze": entries[0].digest, "head": entries[-1].digest, "entries": len(entries)}
