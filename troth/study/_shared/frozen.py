"""A frozen study with its plan, and its data as far as that can be read."""

import re
from functools import partial

from troth.auditors.history import StudyHistory
from troth.auditors.progress import recorded_violations
from troth.errors import Finding, IntegrityError
from troth.ledger.evidence import EVIDENCE_FOLDER, read_evidence
from troth.ledger.sources import Source
from troth.records.canonical import sha256, stored_name
from troth.records.entries import Amendment, DataPin, Finish, Opening, Snapshot, Start
from troth.records.evidence import Transcript
from troth.records.layout import SEALED_SUFFIX
from troth.records.results import BLOCKED
from troth.records.verdict import VerdictRecord
from troth.study._shared.record import SignedRecord
from troth.tables.dataset import DataSet, read_data
lazy from troth.ledger.private_keys import PrivateKey


class FrozenStudy(SignedRecord):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.data: dict[str, DataSet] = {}
        self.history = StudyHistory(self.entries, partial(read_evidence, source), self.data)

    @property
    def data_files(self) -> list[DataPin]:
        version = self.history.version
        return [pin for name, pin in version.pins.data.items() if not version.plan.data[name].generate]

    def require_intact(self) -> None:
        if findings := [*self.altered_files(), *self.cut_tail()]:
            raise IntegrityError(*findings)
        self.require_sealed()

    def plain_content(self, pin: DataPin, key: PrivateKey | None = None) -> bytes | None:
        """A data file's frozen bytes, from wherever they can be had. None if they are sealed to others."""
        if published := pin.generated or self.history.published.get(pin.digest):
            content, where = self.history.fetch(published), published
        elif (on_disk := self.source.read(pin.file)) is not None and sha256(on_disk) == pin.digest:
            return on_disk
        elif key and (sealed := pin.sealed if key.public == self.log.keys["PI"] else self._granted(pin, key)):
            content, where = key.unseal(self.history.fetch(sealed), pin.file), sealed
        else:
            return None
        if sha256(content) != pin.digest:
            raise IntegrityError(
                Finding("evidence", f"this is not the frozen {pin.file}.", f"{EVIDENCE_FOLDER}/{where}")
            )
        return content

    def _granted(self, pin: DataPin, key: PrivateKey) -> str | None:
        return self.history.grants.get(pin.digest) if key.public == self.log.keys["runner"] else None

    def load_data(self, key: PrivateKey | None = None, only: str | None = None) -> None:
        version = self.history.version
        for name, pin in version.pins.data.items():
            if name not in self.data and only in (None, name) and (content := self.plain_content(pin, key)) is not None:
                self.data[name] = read_data(content, pin.file, version.plan.data[name].columns, pin.table_format)

    def transcript(self, name: str, key: PrivateKey | None = None) -> Transcript | None:
        if not name.endswith(SEALED_SUFFIX):
            return self.history.load(Transcript, name)
        return self.history.load(Transcript, name, key.unseal(self.history.fetch(name), name)) if key else None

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

        A study that was BLOCKED before any sealed data was opened can be taken up again with other code.
        """
        if recorded_violations(self.history) and (start := self.history.last(Start)):
            return start.code
        if (finish := self.latest_finish) is None:
            return None
        may_resume = set(self.record(finish).verdicts.values()) == {BLOCKED} and not self.at_last_finish.all(Opening)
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
