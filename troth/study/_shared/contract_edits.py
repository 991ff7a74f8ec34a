"""Name each key in which contract.yaml differs from the frozen contract."""

from collections.abc import Collection, Iterator

from troth.errors import Finding, UsageError
from troth.ledger.evidence import EVIDENCE_FOLDER
from troth.records.contract_text import read_contract_text
from troth.records.differences import differences
from troth.records.fields import dotted
from troth.records.layout import CONTRACT_FILE


def contract_edits(frozen: bytes, present: bytes, stored: str, text_keys: Collection[str]) -> Iterator[Finding]:
    try:
        was, document = (read_contract_text(content).with_text_keys(text_keys) for content in (frozen, present))
        if document.faults:
            raise UsageError(document.faults[0][1])
    except UsageError as error:
        way_back = f"Restore it from {EVIDENCE_FOLDER}/{stored}, or have the PI amend it."
        yield Finding("frozen_contract", f"this is not the frozen contract ({error}). {way_back}", CONTRACT_FILE)
        return
    lines = {dotted(location): line for location, line in document.lines.items()}
    for key, old, new in differences(was.tree, document.tree):
        where = f"{CONTRACT_FILE}:{lines[key]}" if key in lines else CONTRACT_FILE
        yield Finding("frozen_contract", f"{key} was frozen as {old}, and is now {new}.", where)
