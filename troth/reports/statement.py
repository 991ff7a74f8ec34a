"""The in-toto statement that is signed over a report's files."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from troth.auditors.history import StudyHistory
from troth.records.canonical import digest, sha256

REPORT_FOLDER = "report"
RECORD_FILE = "verdict.json"
REPORT_FILES = ("report.html", "report.md", RECORD_FILE)
STATEMENT_FILE = f"{REPORT_FOLDER}/verdict.dsse.json"
STATEMENT_TYPE = "application/vnd.in-toto+json"


def statement(files: Mapping[str, bytes], kind: str, predicate: Mapping[str, Any]) -> bytes:
    fields = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": sha256(files[name])}} for name in sorted(files)],
        "predicateType": f"urn:troth:{kind}:1",
        "predicate": predicate,
    }
    return json.dumps(fields).encode()


def place_in_ledger(history: StudyHistory) -> dict[str, Any]:
    return {"freeze": history.entries[0].digest, "head": history.head, "entries": len(history.entries)}


@cache
def build() -> str:
    """Names the code that judges and renders. Two builds with one name give the same bytes for the same record."""
    package = Path(__file__).parents[1]
    patterns = ("contracts/**/*.py", "auditors/**/*.py", "reports/*.py", "templates/report.*")
    files = (path for pattern in patterns for path in package.glob(pattern))
    return digest({path.relative_to(package).as_posix(): sha256(path.read_text("utf-8").encode()) for path in files})
