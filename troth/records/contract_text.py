"""A contract as written, as far as its identity needs it. What its keys mean is for contracts/ to say."""

from troth.errors import UsageError
from troth.records.layout import CONTRACT_FILE
from troth.records.yaml_reader import Document, read_yaml

SHORT_KEYS = {"d": "duration", "f": "fidelity", "u": "update", "r": "reset", "l": "latency"}
"""Of an obligation. A contract has one identity, whichever it uses."""


def read_contract_text(content: bytes, name: str = CONTRACT_FILE) -> Document:
    """With short keys written out."""
    document = read_yaml(content, name)
    if not isinstance(document.tree, dict):
        raise UsageError(document.finding((), "expected keys such as `troth: 1`. `troth init` writes an example."))
    obligations = section if isinstance(section := document.tree.get("obligations"), dict) else {}
    for title, written in obligations.items():
        if isinstance(written, dict):
            obligations[title] = {SHORT_KEYS.get(key, key): value for key, value in written.items()}
            for short in SHORT_KEYS.keys() & written.keys():
                at, full = ("obligations", title, short), SHORT_KEYS[short]
                document.lines.setdefault(("obligations", title, full), document.line(at))
                if full in written:
                    clash = document.finding(at, f"{short} is short for {full}. Keep one of them.")
                    document.faults.append((document.line(at), clash))
    return document
