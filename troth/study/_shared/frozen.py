"""A frozen study with its plan, and its data as far as that can be read."""

import re

from troth.auditors.history import StudyHistory
from troth.auditors.violations import final_violations, mendable_violations
from troth.errors import Finding, IntegrityError, UnavailableError
from troth.ledger.evidence import EVIDENCE_FOLDER, read_evidence
from troth.ledger.sources import Source
from troth.records.canonical import sha256, stored_name
from troth.records.entries import Amendment, DataPin, FilePin, Finish, Opening, Snapshot, Start
from troth.records.evidence import Transcript
from troth.records.layout import FOR_AUDITORS_FOLDER, SEALED_SUFFIX
from troth.records.results import BLOCKED
from troth.records.verdict import VerdictRecord
from troth.study._shared.record import SignedRecord
from troth.tables.dataset import DataSet, read_data
lazy from troth.ledger.keys import PublicKey
lazy from troth.ledger.private_keys import PrivateKey
lazy from troth.ledger.sealed_folders import files_in, folder_key


def auditors_copy(auditor: PublicKey, digest: str) -> str:
    """Where `troth pack --for` puts a sealed file that it has encrypted to an auditor."""
    return f"{FOR_AUDITORS_FOLDER}/{auditor.id[:16]}/{digest}{SEALED_SUFFIX}"


class FrozenStudy(SignedRecord):
    def __init__(self, source: Source, key: PrivateKey | None = None) -> None:
        """`key` opens the evidence that is sealed to it."""
        super().__init__(source)
        self._key = key
        self.data: dict[str, DataSet] = {}
        self.history = StudyHistory(self.entries, self._fetch, self.data)

    def _fetch(self, name: str) -> bytes:
        if (copy := self.sealed_files.copy_of(name)) is None:
            return read_evidence(self.source, name)
        digest, _, suffix = name.partition(".")
        if (content := self._unsealed(digest, copy, self._key)) is None:
            message = "this evidence is sealed. Give a key that opens it, with --key."
            raise UnavailableError(Finding("key_needed", message, f"{EVIDENCE_FOLDER}/{copy}"))
        if sha256(content := content.rstrip(b" ") if suffix == "json" else content) != digest:
            raise IntegrityError(Finding("evidence", f"this is no copy of {name}.", f"{EVIDENCE_FOLDER}/{copy}"))
        return content

    def _unsealed(self, digest: str, copy: str | None, key: PrivateKey | None) -> bytes | None:
        """`copy` is the ledger's, for the PI or the runner. Anyone else needs a copy of their own."""
        if key is None:
            return None
        if key.public in self.log.keys.values():
            return key.unseal(read_evidence(self.source, copy), f"{EVIDENCE_FOLDER}/{copy}") if copy else None
        sealed = self.source.read(where := auditors_copy(key.public, digest))
        return None if sealed is None else key.unseal(sealed, where)

    def is_opened_to(self, key: PublicKey) -> bool:
        """Or there is nothing that it could open."""
        is_needless = {body.digest for body in self.history.all(Opening).values()} <= set(self.history.published)
        return (
            is_needless
            or key in self.log.keys.values()
            or bool(self.source.names(auditors_copy(key, "").rpartition("/")[0]))
        )

    @property
    def data_files(self) -> list[DataPin]:
        version = self.history.version
        return [pin for name, pin in version.pins.data.items() if not version.plan.data[name].generate]

    def require_intact(self) -> None:
        if findings := [*self.altered_files(), *self.cut_tail()]:
            raise IntegrityError(*findings)
        self.require_sealed()

    def plain_content(self, pin: FilePin, key: PrivateKey | None = None) -> bytes | None:
        """A data file's frozen bytes, from wherever they can be had. None if they are sealed to others."""
        content: bytes | None
        if stored := pin.generated or self.history.published.get(pin.digest):
            content = self.history.fetch(stored)
        elif (
            isinstance(pin, DataPin)
            and (on_disk := self.source.read(pin.file)) is not None
            and sha256(on_disk) == pin.digest
        ):
            return on_disk
        else:
            is_pi = key is not None and key.public == self.log.keys["PI"]
            stored = pin.sealed if is_pi else self.history.grants.get(pin.digest)
            content = self._unsealed(pin.digest, stored, key)
        if content is not None and sha256(content) != pin.digest:
            where = f"{EVIDENCE_FOLDER}/{stored}"
            raise IntegrityError(Finding("evidence", f"this is not the frozen {pin.file}.", where))
        return content

    def folder_files(self, name: str) -> dict[str, bytes]:
        """Those of a sealed folder."""
        pin = self.history.version.pins.sealed_folders[name]
        if (secret := self.plain_content(pin.key, self._key)) is None:
            message = "this folder is sealed. Give a key that opens it, with --key."
            raise UnavailableError(Finding("key_needed", message, pin.key.file))
        archive = folder_key(secret).unseal(self.history.fetch(pin.archive), pin.key.file)
        if sha256(archive) != pin.digest:
            where = f"{EVIDENCE_FOLDER}/{pin.archive}"
            raise IntegrityError(Finding("evidence", f"this is not the frozen {pin.key.file}.", where))
        return files_in(archive)

    def load_data(self, key: PrivateKey | None = None, only: str | None = None) -> None:
        version = self.history.version
        for name, pin in version.pins.data.items():
            if name not in self.data and only in (None, name) and (content := self.plain_content(pin, key)) is not None:
                self.data[name] = read_data(content, pin.file, version.plan.data[name].columns, pin.table_format)

    def transcript(self, name: str, key: PrivateKey | None = None) -> Transcript | None:
        """None if it is sealed to others."""
        try:
            content = self.plain_evidence(name, key)
        except UnavailableError:
            return None
        return None if content is None else self.history.load(Transcript, name, content)

    def plain_evidence(self, name: str, key: PrivateKey | None) -> bytes | None:
        is_encrypted = name.endswith(SEALED_SUFFIX)
        return self._unsealed(name.partition(".")[0], name, key) if is_encrypted else self._fetch(name)

    @property
    def latest_finish(self) -> Finish | None:
        """The finish that the current plan has reached, if it has."""
        finishes, amendments = self.history.all(Finish), self.history.all(Amendment)
        return finishes[max(finishes)] if max(finishes, default=0) > max(amendments, default=0) else None

    @property
    def at_last_finish(self) -> StudyHistory:
        return self.history.until(max(self.history.all(Finish)))

    @property
    def dated_log(self) -> str | None:
        """Where the contract wants a copy of the last report, if it wants one."""
        if not self.history.all(Finish):
            return None
        then = self.at_last_finish
        name = then.version.plan.log
        return name and name.replace("{date}", re.sub(r"[^\d-]", "", then.entries[-1].entry.time[:10]))

    def record(self, finish: Finish) -> VerdictRecord:
        return self.history.load(VerdictRecord, finish.record)

    def binding_code(self) -> str | None:
        """The code that the study ended with, if no other may run now.

        Other code can take up a study that broke a guard on open data, or was BLOCKED before sealed data was opened.
        """
        if final_violations(self.history) and (start := self.history.last(Start)):
            return start.code
        if (finish := self.latest_finish) is None:
            return None
        record, then = self.record(finish), self.at_last_finish
        may_resume = set(record.verdicts.values()) == {BLOCKED} and not then.all(Opening)
        may_resume |= not set(record.findings).isdisjoint(mendable_violations(then))
        return None if may_resume else finish.code

    def edited_since(self, finish: Finish) -> list[Finding]:
        """A reader takes subject.py beside a report for the code that ran. After a violation, it may be mended."""
        if self.record(finish).status != "complete":
            return []
        return [
            Finding(
                "code", f"this is not the code that the finished study ran, which is ledger/evidence/{stored}.", path
            )
            for path, stored in self.history.load(Snapshot, finish.code).files.items()
            if stored_name(self.source.read(path) or b"", "txt") != stored
        ]
