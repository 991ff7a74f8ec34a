"""`troth join`: make one log of two copies that have each gone on, and keep both on record."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from troth.auditors.entry_order import check_entry_order
from troth.auditors.history import StudyHistory
from troth.errors import Finding, IntegrityError, UnavailableError, UsageError, counted
from troth.ledger.evidence import place_for, read_evidence
from troth.ledger.keys import KeySource
from troth.ledger.log import verify_log
from troth.ledger.open_source import open_source
from troth.ledger.private_keys import PrivateKey, load_private_key
from troth.ledger.sources import Folder, Source
from troth.ledger.writer import StagedLedger, exclusive
from troth.records import limits
from troth.records.entries import Amendment, CellDone, Entry, Finish, Imported, Join, Role
from troth.records.layout import LOG_FILE
from troth.records.sealed_files import SealedFiles
from troth.study._shared.study_folder import study_folder
from troth.study._shared.writable import command_for, stamp_for
from troth.study.amend import results_seen
from troth.study.outcome import Outcome, PathArgument

_CONFLICT = re.compile(rb"^<{7} .*?\n(.*?)(?:^\|{7}.*?)?^={7}\r?\n(.*?)^>{7} .*?(?:\n|\Z)", re.MULTILINE | re.DOTALL)


class _Copy(NamedTuple):
    content: bytes
    own: list[Entry]
    """The entries that the other copy lacks."""

    def is_signed_by(self, roles: Iterable[Role]) -> bool:
        return {entry.body.role for entry in self.own} <= set(roles)


def join(study: PathArgument = ".", other: PathArgument | None = None, *, key: KeySource | PrivateKey) -> Outcome:
    """Join the study's log with that of `other`, a folder or zip. Without one, mend a conflict that git left in it.

    Either key can do this. Its holder's entries are signed again after those of the other copy.
    """
    folder, signer = study_folder(study), load_private_key(key)
    source = folder if other is None else open_source(Path(other))
    with exclusive(folder):
        contents = _sides(folder) if other is None else [_log_of(folder), _log_of(source)]
        logs = [verify_log(content) for content in contents]
        if logs[0].entries[0].digest != logs[1].entries[0].digest:
            raise _refusal("these are two studies, with different freezes.")
        if not (roles := [role for role, public in logs[0].keys.items() if public == signer.public]):
            raise IntegrityError(Finding("untrusted", "signer not trusted: join needs the PI's or the runner's key."))
        shared = sum(ours.digest == theirs.digest for ours, theirs in zip(*(log.entries for log in logs), strict=False))
        copies = [
            _Copy(content[: log.length], [item.entry for item in log.entries[shared:]])
            for content, log in zip(contents, logs, strict=True)
        ]
        _bring_evidence(source, folder, copies[1].own)
        if not all(copy.own for copy in copies):
            ahead = max(copies, key=lambda copy: len(copy.own))
            folder.write(LOG_FILE, ahead.content)
            head = verify_log(ahead.content).entries[-1].digest
            return Outcome("One copy had all that the other has, so it is the log now.", head=head)
        return _join(folder, signer, roles, *_kept_and_moved(copies, roles))


def _log_of(source: Source) -> bytes:
    if (content := source.read(LOG_FILE, limits.TEXT_BYTES)) is None:
        raise UsageError(Finding("not_frozen", "this study is not frozen.", str(source.path)))
    return content


def _sides(folder: Folder) -> list[bytes]:
    if not _CONFLICT.search(content := _log_of(folder)):
        raise _refusal("the log has no conflict. Name the other copy of the study, a folder or a zip.")
    return [_CONFLICT.sub(side, content) for side in (rb"\1", rb"\2")]


def _bring_evidence(source: Source, folder: Folder, entries: Iterable[Entry]) -> None:
    for name in (name for entry in entries for name in entry.files if source is not folder):
        with suppress(UnavailableError):
            content = read_evidence(source, name)
            place, path = place_for(folder, name, len(content))
            place.write(path, content)


def _kept_and_moved(copies: list[_Copy], roles: list[Role]) -> tuple[_Copy, _Copy]:
    """Only its signer can move an entry. The PI may also set aside a copy in which both have signed."""
    if (moved := next((copy for copy in reversed(copies) if copy.is_signed_by(roles)), None)) is None:
        if "PI" not in roles:
            raise _refusal("each copy has entries of the PI's. The PI joins them.")
        moved = copies[1]
    kept = copies[1] if moved is copies[0] else copies[0]
    if "PI" not in roles and any(isinstance(entry.body, Amendment) for entry in kept.own):
        raise _refusal("one copy ran under a plan that the other has amended. The PI joins them.")
    return kept, moved


def _join(folder: Folder, key: PrivateKey, roles: list[Role], kept: _Copy, moved: _Copy) -> Outcome:
    ledger = StagedLedger(folder, key, command_for("join"), kept.content)
    history = StudyHistory(ledger.entries, partial(_unless_sealed, folder, SealedFiles(ledger.entries)), {})
    # If the study ran in both copies, taking the results of each would be choosing among them.
    ran_twice = all(any(isinstance(entry.body, CellDone | Imported) for entry in copy.own) for copy in (kept, moved))
    carried = [] if ran_twice or not moved.is_signed_by(roles) else moved.own
    carried = [entry for entry in carried if not isinstance(entry.body, Finish)]
    for name in (name for entry in moved.own if entry not in carried for name in entry.files):
        with suppress(UnavailableError):
            ledger.store(read_evidence(folder, name), name.partition(".")[2])
    stamp = stamp_for(history.version.plan, history.files(history.version.pins.files))
    ledger.append(Join(role=roles[0], log=ledger.store(moved.content, "txt")), stamp if roles[0] == "PI" else None)
    for entry in carried:
        if isinstance(body := entry.body, Amendment) and results_seen(history):
            body = body.model_copy(update={"results_seen": True})
        ledger.append_again(entry.model_copy(update={"body": body}), stamp if body.role == "PI" else None)
    if faults := list(check_entry_order(history)):
        raise _refusal(f"these entries cannot follow the other copy's: {faults[0].message} Join with the other key.")
    folder.write(LOG_FILE, ledger.content)
    aside = "The other copy's results do not count, and the report will show them as a deviation."
    return Outcome(
        f"Joined the two copies, and signed {counted(len(carried), 'entry', 'entries')} again.",
        head=history.head,
        notes=(aside,) * (not carried and not all(isinstance(entry.body, Finish) for entry in moved.own)),
        next_step="Give this log to the other copy. `troth status` says whose move it is.",
    )


def _unless_sealed(folder: Folder, sealed: SealedFiles, name: str) -> bytes:
    if sealed.copy_of(name):
        raise UnavailableError(Finding("key_needed", "this evidence is sealed.", name))
    return read_evidence(folder, name)


def _refusal(message: str) -> UsageError:
    return UsageError(Finding("not_joined", message, LOG_FILE))
