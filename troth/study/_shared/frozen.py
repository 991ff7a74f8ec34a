"""Open a frozen study: verify its log, and compare the files beside it with what was frozen."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial

from troth.auditors.history import StudyHistory
from troth.contracts.compile import CONTRACT_FILE
from troth.errors import Finding, IntegrityError, TrothError, UsageError
from troth.ledger.envelopes import Envelope
from troth.ledger.keys import KeySource, PrivateKey, PublicKey, load_private_key
from troth.ledger.log import LOG_FILE, verify_log
from troth.ledger.sources import Folder, Source
from troth.ledger.writer import EVIDENCE_FOLDER, LedgerWriter, Stamp, exclusive, read_evidence
from troth.phases.obligations.parse import write_out_short_forms
from troth.records import limits
from troth.records.canonical import differences, sha256
from troth.records.entries import Amendment, DataPin, Finish, Freeze, Repair, Role, Unsealing
from troth.records.evidence import Transcript
from troth.records.plan import Plan
from troth.records.verdict import VerdictRecord
from troth.records.yaml_reader import dotted, read_yaml
from troth.reports.statement import STATEMENT_FILE, STATEMENT_TYPE
from troth.study._shared.draft import SEALED_SUFFIX, study_folder
from troth.study.outcome import PathArgument, command_line
from troth.tables.dataset import DataSet, read_data

# Each stands while the log is ahead of the files beside it, so that a crash in between is not taken for tampering.
# Anyone can plant one, so a study that has one is given no verdict.
WRITING_MARK = "ledger/report.writing"
SEALING_MARK = "ledger/data.sealing"


class FrozenStudy:
    def __init__(self, source: Source) -> None:
        self.source = source
        if (content := source.read(LOG_FILE, limits.TEXT_BYTES)) is None:
            if source.names("report") and source.names(EVIDENCE_FOLDER):
                raise IntegrityError(Finding("ledger", "the log is missing, though the study has been run.", LOG_FILE))
            raise UsageError(
                Finding("usage", "this study is not frozen. The PI runs `troth freeze`.", str(source.path))
            )
        self.log = verify_log(content)
        self._log_digest = sha256(content)
        self.data: dict[str, DataSet] = {}
        self.history = StudyHistory(self.log.entries, partial(read_evidence, source), self.data)

    def has_moved_on(self) -> bool:
        """Whether a command has written to the log since it was read. Those that only read take no lock."""
        return sha256(self.source.read(LOG_FILE, limits.TEXT_BYTES) or b"") != self._log_digest

    def require_trust(self, trusted: PublicKey) -> None:
        if (signer := self.log.keys["PI"]) != trusted:
            message = f"signer not trusted: {signer.fingerprint} froze this study, and not {trusted.fingerprint}."
            raise IntegrityError(Finding("untrusted", message, f"{LOG_FILE}:1"))

    def require_intact(self) -> None:
        if findings := [*self.altered_files(), *self.cut_tail()]:
            raise IntegrityError(*findings)
        self.require_sealed()

    def require_sealed(self) -> None:
        if self.is_half_sealed:
            command = "freeze" if len(self.history.entries) == 1 else "amend"
            message = f"`troth {command}` stopped before it had sealed the data. The PI runs it again."
            raise TrothError(Finding("crash", message, SEALING_MARK))

    @property
    def is_half_sealed(self) -> bool:
        """The mark holds the number of its entry, which a crash may have kept from the log."""
        last = self.history.entries[-1].entry
        return isinstance(last.body, Freeze | Amendment) and self._mark(SEALING_MARK) == b"%d" % last.number

    @property
    def is_half_reported(self) -> bool:
        return self._mark(WRITING_MARK) is not None

    def _mark(self, name: str) -> bytes | None:
        return self.source.read(name, limits.MB)

    @property
    def named_evidence(self) -> list[str]:
        return list(dict.fromkeys(name for item in self.history.entries for name in item.entry.files))

    def altered_evidence(self) -> Iterator[Finding]:
        for name in self.named_evidence:
            try:
                self.history.fetch(name)
            except IntegrityError as error:
                yield from error.findings

    @property
    def data_files(self) -> list[DataPin]:
        """The data sets that have a file in the study. Generated rows are only in the ledger."""
        version = self.history.version
        return [pin for name, pin in version.pins.data.items() if not version.plan.contract.data[name].generate]

    def altered_files(self) -> Iterator[Finding]:
        pins = self.history.version.pins
        yield from self._altered_contract()
        expected = {path: stored.partition(".")[0] for path, stored in pins.files.items()}
        for pin in self.data_files:
            if pin.sealed is None:
                expected[pin.file] = pin.digest
                continue
            if self.is_half_sealed:
                continue
            expected[pin.file + SEALED_SUFFIX] = pin.sealed.partition(".")[0]
            if self.source.read(pin.file) is not None:
                expected[pin.file] = pin.digest
                if not self.is_in_the_open(pin):
                    message = (
                        "sealed data lies in the open. The PI removes it, or runs `troth unseal` or `troth amend`."
                    )
                    yield Finding("exposed", message, pin.file)
        for path, digest in expected.items():
            if (content := self.source.read(path)) is None:
                yield Finding("frozen_file", "this frozen file is missing. Restore it.", path)
            elif sha256(content) != digest:
                yield Finding("frozen_file", f"{path} has changed since the freeze. {_way_back(content, digest)}", path)

    def _altered_contract(self) -> Iterator[Finding]:
        frozen = self.history.version.parsed
        way_back = f"Restore it from {EVIDENCE_FOLDER}/{self.history.version.pins.contract}, or have the PI amend it."
        try:
            document = read_yaml(self.source.read(CONTRACT_FILE, limits.CONTRACT_BYTES) or b"", CONTRACT_FILE)
            if document.faults or not isinstance(document.tree, dict):
                raise UsageError(*(finding for _, finding in document.faults[:1]))
        except TrothError as error:
            cause = f" ({error})" if error.findings else ""
            yield Finding("frozen_contract", f"this is not the frozen contract{cause}. {way_back}", CONTRACT_FILE)
            return
        if clashes := write_out_short_forms(document):
            yield Finding("frozen_contract", f"{clashes[0].message} {way_back}", CONTRACT_FILE)
        lines = {dotted(location): line for location, line in document.lines.items()}
        for key, old, new in differences(frozen.document.tree, document.tree):
            where = f"{CONTRACT_FILE}:{lines[key]}" if key in lines else CONTRACT_FILE
            yield Finding("frozen_contract", f"{key} was frozen as {old}, and is now {new}.", where)

    @cached_property
    def statement(self) -> Envelope | None:
        """The report's statement, where this study's runner signed it."""
        with suppress(ValueError):
            envelope = Envelope.parse(self.source.read(STATEMENT_FILE, limits.LINE_BYTES) or b"")
            return envelope if envelope.is_signed_by(self.log.keys["runner"], STATEMENT_TYPE) else None
        return None

    def lost_report_entry(self) -> int | None:
        """A signed report is a witness too. This is the entry that it was signed at, if the log has lost it."""
        entries = self.history.entries
        with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):  # the audit says what is wrong
            place = json.loads(self.statement.payload if self.statement else b"")["predicate"]
            if place["freeze"] == entries[0].digest and all(item.digest != place["head"] for item in entries):
                return int(place["entries"])
        return None

    def cut_tail(self) -> Iterator[Finding]:
        torn_lines = [*self.history.all(Repair), *([len(self.history.entries) + 1] if self.log.torn else [])]
        if (lost := self.lost_report_entry()) is not None and lost not in torn_lines:
            message = f"the report was signed at entry {lost}, which the log lacks. Its tail was cut."
            yield Finding("ledger", message, LOG_FILE)

    def is_in_the_open(self, pin: DataPin) -> bool:
        unsealed = (digest for body in self.history.all(Unsealing).values() for digest in body.data.values())
        return pin.digest in self.history.published or pin.digest in unsealed

    def plain_content(self, pin: DataPin, key: PrivateKey | None = None) -> bytes | None:
        """A data file's frozen bytes, from wherever they can be had. None where they are sealed to others."""
        if published := pin.drawn or self.history.published.get(pin.digest):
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
                spec = version.plan.contract.data[name]
                self.data[name] = read_data(content, spec.file, dict(spec.columns.items()))

    def transcript(self, name: str, key: PrivateKey | None = None) -> Transcript | None:
        if not name.endswith(SEALED_SUFFIX):
            return self.history.load(Transcript, name)
        return self.history.load(Transcript, name, key.unseal(self.history.fetch(name), name)) if key else None

    @property
    def latest_finish(self) -> Finish | None:
        """The finish that the current plan has reached, if it has."""
        finishes = self.history.all(Finish)
        return (
            finishes[max(finishes)] if max(finishes, default=0) > max(self.history.all(Amendment), default=0) else None
        )

    @property
    def at_last_finish(self) -> StudyHistory:
        return self.history.until(max(self.history.all(Finish)))

    @property
    def dated_log(self) -> str | None:
        """Where the contract wants a copy of the last report, if it wants one."""
        if not (finishes := self.history.all(Finish)):
            return None
        then = self.history.until(max(finishes))
        name = then.version.plan.contract.log
        return name and name.replace("{date}", re.sub(r"[^\d-]", "", then.entries[-1].entry.time[:10]))

    def record(self, finish: Finish) -> VerdictRecord:
        return self.history.load(VerdictRecord, finish.record)


def _way_back(content: bytes, digest: str) -> str:
    if digest in (sha256(content.replace(b"\r\n", b"\n")), sha256(content.replace(b"\n", b"\r\n"))):
        return "Only its line ends differ: clone the study with its .gitattributes."
    return "Restore it, or have the PI amend the plan."


class WritableStudy(FrozenStudy):
    """A frozen study, held against other writers, with the key of one role."""

    def __init__(self, folder: Folder, key: PrivateKey, role: Role, operation: str) -> None:
        super().__init__(folder)
        if key.public != self.log.keys[role]:
            message = f"signer not trusted: {operation} needs the {role}'s key, {self.log.keys[role].fingerprint}."
            raise IntegrityError(Finding("untrusted", message, str(key.path or "the key")))
        self.folder = folder
        self.key = key
        self.ledger = LedgerWriter(folder, key, command_for(operation), self.log)

    def require_intact(self) -> None:
        """A signature builds on all that came before it, so the evidence and the order of events are checked too."""
        from troth.auditors.entry_order import check_entry_order
        from troth.auditors.recompute import check_shapes  # numpy, which `status` can do without

        super().require_intact()
        for check in (self.altered_evidence(), check_entry_order(self.history), check_shapes(self.history)):
            if findings := list(check):
                raise IntegrityError(*findings)

    @property
    def stamp(self) -> Stamp | None:
        version = self.history.version
        return stamp_for(version.plan, self.history.files(version.pins.files))


def stamp_for(plan: Plan, files: Mapping[str, bytes]) -> Stamp | None:
    if (authority := plan.contract.timestamps) is None:
        return None
    from troth.ledger.timestamps import fetch_timestamp

    return partial(fetch_timestamp, authority.url, files[authority.certificate])


def command_for(operation: str) -> str:
    return command_line.get() or f"troth.{operation}(...), from Python"


@contextmanager
def open_for_writing(
    path: PathArgument, key: KeySource | PrivateKey, role: Role, operation: str
) -> Iterator[WritableStudy]:
    folder, private = study_folder(path), load_private_key(key)
    if not folder.locate(LOG_FILE).exists():
        FrozenStudy(folder)  # says why not, before the lock would make a ledger folder
    with exclusive(folder):
        yield WritableStudy(folder, private, role, operation)
