"""Open a frozen study to add entries to it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from troth.auditors.entry_order import check_entry_order
from troth.auditors.recompute import check_shapes
from troth.errors import Finding, IntegrityError
from troth.ledger.keys import KeySource
from troth.ledger.private_keys import PrivateKey, load_private_key
from troth.ledger.sources import Folder
from troth.ledger.writer import LedgerWriter, Stamp, exclusive
from troth.records.entries import Role
from troth.records.layout import LOG_FILE
from troth.records.plan import Plan
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.record import SignedRecord, require_none
from troth.study._shared.study_folder import study_folder
from troth.study.outcome import PathArgument, command_line
lazy from troth.ledger.timestamps import fetch_timestamp


class WritableStudy(FrozenStudy):
    """A frozen study, held against other writers, with the key of one role."""

    def __init__(self, folder: Folder, key: PrivateKey, role: Role, operation: str) -> None:
        super().__init__(folder, key)
        if key.public != self.log.keys[role]:
            message = f"signer not trusted: {operation} needs the {role}'s key, {self.log.keys[role].fingerprint}."
            raise IntegrityError(Finding("untrusted", message, str(key.path or "the key")))
        self.folder = folder
        self.key = key
        self.ledger = LedgerWriter(folder, key, command_for(operation), self.log)

    def require_intact(self) -> None:
        """A signature builds on all that came before it, so the evidence and the order of events are checked too."""
        super().require_intact()
        for check in (self.altered_evidence(), check_entry_order(self.history), check_shapes(self.history)):
            require_none(check)

    @property
    def stamp(self) -> Stamp | None:
        version = self.history.version
        return stamp_for(version.plan, self.history.files(version.pins.files))


def stamp_for(plan: Plan, files: Mapping[str, bytes]) -> Stamp | None:
    if (authority := plan.timestamps) is None:
        return None
    return partial(fetch_timestamp, authority.url, files[authority.certificate])


def command_for(operation: str) -> str:
    return command_line.get() or f"troth.{operation}(...), from Python"


@contextmanager
def open_for_writing(
    path: PathArgument, key: KeySource | PrivateKey, role: Role, operation: str
) -> Iterator[WritableStudy]:
    folder, private = study_folder(path), load_private_key(key)
    if not folder.locate(LOG_FILE).exists():
        SignedRecord(folder)  # says why not, before the lock would make a ledger folder
    with exclusive(folder):
        yield WritableStudy(folder, private, role, operation)
