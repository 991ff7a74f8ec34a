"""A study's signed record, and the checks of it that need no plan: signatures, digests and the order of entries."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

from troth.errors import Finding, IntegrityError, TrothError, UnavailableError, UsageError
from troth.ledger.envelopes import Envelope
from troth.ledger.evidence import EVIDENCE_FOLDER, is_state, read_evidence
from troth.ledger.keys import PublicKey
from troth.ledger.log import verify_log
from troth.ledger.sources import Source
from troth.ledger.statement import STATEMENT_FILE, STATEMENT_TYPE, place_in_ledger, statement
from troth.records import limits
from troth.records.canonical import sha256, stored_name
from troth.records.entries import Amendment, DataPin, Finish, Freeze, Join, Pins, Repair, Unsealing
from troth.records.layout import (
    APPENDING_MARK,
    CONTRACT_FILE,
    LOG_FILE,
    REPORT_FILES,
    REPORT_FOLDER,
    SEALED_COPY_SUFFIX,
    SEALED_SUFFIX,
    SEALING_MARK,
    WRITING_MARK,
)
from troth.records.sealed_files import SealedFiles
lazy from troth.study._shared.contract_edits import contract_edits

_SHORTEST_WITNESS = 12


class SignedRecord:
    def __init__(self, source: Source) -> None:
        self.source = source
        if (content := source.read(LOG_FILE, limits.TEXT_BYTES)) is None:
            if source.names(REPORT_FOLDER) and source.names(EVIDENCE_FOLDER):
                raise IntegrityError(Finding("ledger", "the log is missing, though the study has been run.", LOG_FILE))
            message = "this study is not frozen. The PI runs `troth freeze`."
            raise UsageError(Finding("not_frozen", message, str(source.path)))
        if re.search(rb"^<<<<<<< ", content, re.MULTILINE):
            message = "git left a conflict here, since the study went on in two clones. `troth join` mends that."
            raise IntegrityError(Finding("conflict", message, LOG_FILE))
        self.log = verify_log(content)
        self.entries = self.log.entries
        self.sealed_files = SealedFiles(self.entries)
        self.unavailable: list[str] = []
        """The states that `altered_evidence` did not find."""
        self._log_digest = sha256(content)

    def _numbers(self, *kinds: type) -> list[int]:
        return [item.entry.number for item in self.entries if isinstance(item.entry.body, kinds)]

    def _body(self, number: int) -> Any:
        return self.entries[number - 1].entry.body

    @property
    def pins(self) -> Pins:
        return cast(Pins, self._body(max(self._numbers(Freeze, Amendment))).pins)

    def has_moved_on(self) -> bool:
        """Whether a command has written to the log since it was read. Those that only read take no lock."""
        return sha256(self.source.read(LOG_FILE, limits.TEXT_BYTES) or b"") != self._log_digest

    def require_trust(self, trusted: PublicKey) -> None:
        if (signer := self.log.keys["PI"]) != trusted:
            message = f"signer not trusted: {signer.fingerprint} froze this study, and not {trusted.fingerprint}."
            raise IntegrityError(Finding("untrusted", message, f"{LOG_FILE}:1"))

    def require_sealed(self) -> None:
        if self.is_half_sealed:
            command = "freeze" if len(self.entries) == 1 else "amend"
            message = f"`troth {command}` stopped before it had sealed the data. The PI runs it again."
            raise TrothError(Finding("crash", message, SEALING_MARK))

    @property
    def is_half_sealed(self) -> bool:
        """The mark holds the number of its entry, which a crash may have kept from the log."""
        last = self.entries[-1].entry
        return (
            isinstance(last.body, Freeze | Amendment)
            and self.source.read(SEALING_MARK, limits.MB) == b"%d" % last.number
        )

    @property
    def is_half_reported(self) -> bool:
        return self.source.read(WRITING_MARK, limits.MB) is not None

    @property
    def heads(self) -> set[str]:
        """Every head that the log has had, in the copies that were joined too."""
        joins = (self._body(number) for number in self._numbers(Join))
        logs = (verify_log(read_evidence(self.source, join.log), f"{EVIDENCE_FOLDER}/{join.log}") for join in joins)
        return {item.digest for entries in (self.entries, *(log.entries for log in logs)) for item in entries}

    def missing_witnesses(self, heads: Sequence[str]) -> Iterator[Finding]:
        known = self.heads if heads else set()
        for head in heads:
            if not any(digest.startswith(head) for digest in known):
                message = f"the witnessed head {head} is not in the ledger. Its tail was cut, or it was made anew."
                yield Finding("witness", message, LOG_FILE)

    @property
    def named_evidence(self) -> list[str]:
        return list(dict.fromkeys(name for item in self.entries for name in item.entry.files))

    def altered_evidence(self) -> Iterator[Finding]:
        self.unavailable, superseded = [], self.sealed_files.superseded()
        present = {path.rpartition("/")[2] for path in self.source.names(EVIDENCE_FOLDER)} if superseded else set()
        # A pack leaves out every copy that is no longer needed. One that is missing among the others was removed.
        left_out = (
            superseded - present if superseded.isdisjoint(present) else set(filter(is_state, superseded - present))
        )
        for name in self.named_evidence:
            try:
                if name not in left_out:
                    read_evidence(self.source, name)
            except UnavailableError:
                self.unavailable.append(name)
            except IntegrityError as error:
                yield from error.findings

    def unnamed_evidence(self) -> list[str]:
        """The files in the ledger that no entry names."""
        named = set(self.named_evidence)
        present = (path.rpartition("/")[2] for path in self.source.names(EVIDENCE_FOLDER))
        return [name for name in present if name not in named and not name.startswith(".")]

    def unrecorded_results(self) -> list[str]:
        """Sealed evidence that neither an entry nor an interrupted command accounts for: the log was rolled back."""
        interrupted = (self.source.read(APPENDING_MARK, limits.MB) or b"").decode(errors="replace").split()
        sealed = rf"[0-9a-f]{{64}}\.json{re.escape(SEALED_COPY_SUFFIX)}"
        return [name for name in self.unnamed_evidence() if re.fullmatch(sealed, name) and name not in interrupted]

    def altered_files(self) -> Iterator[Finding]:
        """Compares the contract, data and scorers beside the ledger with what was frozen."""
        yield from self._altered_contract()
        expected = {path: stored.partition(".")[0] for path, stored in self.pins.files.items()}
        for pin in self.data_files:
            if pin.sealed is None:
                expected[pin.file] = pin.digest
            elif not self.is_half_sealed:
                expected[pin.file + SEALED_SUFFIX] = pin.sealed.partition(".")[0]
                if self.source.read(pin.file) is not None:
                    expected[pin.file] = pin.digest
                    if not self.is_in_the_open(pin):
                        message = (
                            "sealed data lies in the open. The PI removes it, or runs `troth unseal` or `troth amend`."
                        )
                        yield Finding("exposed", message, pin.file)
        for folder in self.pins.sealed_folders.values():
            is_open = self.is_half_sealed or self.is_in_the_open(self.pins.data[folder.data])
            if not is_open and self.source.names(folder.key.file):
                message = (
                    "a sealed folder lies in the open. The PI removes it, or runs `troth unseal` or `troth amend`."
                )
                yield Finding("exposed", message, folder.key.file)
        for path, wanted in expected.items():
            if (content := self.source.read(path)) is None:
                yield Finding("frozen_file", "this frozen file is missing. Restore it.", path)
            elif sha256(content) != wanted:
                yield Finding("frozen_file", f"{path} has changed since the freeze. {_way_back(content, wanted)}", path)

    @property
    def data_files(self) -> list[DataPin]:
        """The data sets that have a file in the study. Generated rows are only in the ledger."""
        return [pin for pin in self.pins.data.values() if pin.has_file]

    def is_in_the_open(self, pin: DataPin) -> bool:
        published = (digest for number in self._numbers(Finish) for digest in self._body(number).published)
        unsealed = (digest for number in self._numbers(Unsealing) for digest in self._body(number).data.values())
        return pin.digest in published or pin.digest in unsealed

    def _altered_contract(self) -> Iterator[Finding]:
        stored = self.pins.contract
        try:
            content = self.source.read(CONTRACT_FILE, limits.CONTRACT_BYTES) or b""
        except IntegrityError as error:
            yield Finding("frozen_contract", f"this is not the frozen contract ({error}).", CONTRACT_FILE)
            return
        if stored_name(content, "txt") != stored:
            yield from contract_edits(read_evidence(self.source, stored), content, stored, self.pins.text_keys)

    @cached_property
    def statement(self) -> Envelope | None:
        """The report's statement, if this study's runner signed it."""
        with suppress(ValueError):
            envelope = Envelope.parse(self.source.read(STATEMENT_FILE, limits.LINE_BYTES) or b"")
            return envelope if envelope.is_signed_by(self.log.keys["runner"], STATEMENT_TYPE) else None
        return None

    def lost_report_entry(self) -> int | None:
        """A signed report is a witness too. This is the entry that it was signed at, if the log has lost it."""
        with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):  # the audit says what is wrong
            place = json.loads(self.statement.payload if self.statement else b"")["predicate"]
            if place["freeze"] == self.entries[0].digest and place["head"] not in self.heads:
                return int(place["entries"])
        return None

    def cut_tail(self) -> Iterator[Finding]:
        torn_lines = [*self._numbers(Repair), *([len(self.entries) + 1] if self.log.torn else [])]
        if (lost := self.lost_report_entry()) is not None and lost not in torn_lines:
            message = f"the report was signed at entry {lost}, which the log lacks. Its tail was cut."
            yield Finding("ledger", message, LOG_FILE)

    def report_files(self) -> dict[str, bytes]:
        files = {name: self.source.read(f"{REPORT_FOLDER}/{name}", limits.TEXT_BYTES) for name in REPORT_FILES}
        return {name: content for name, content in files.items() if content is not None}

    def unsigned_report(self) -> Iterator[Finding]:
        """Where the report's files are not what the runner signed at the last finish."""
        files, signed = self.report_files(), self.statement
        if (number := max(self._numbers(Finish), default=None)) is None:
            yield from [Finding("report", "the ledger has no entry for this report.", REPORT_FOLDER)] if files else []
            return
        for name in (name for name in REPORT_FILES if name not in files):
            yield Finding(
                "report", "this file is missing. `troth run` writes the report again.", f"{REPORT_FOLDER}/{name}"
            )
        if signed is None or signed.line() != self.source.read(STATEMENT_FILE, limits.LINE_BYTES):
            yield Finding("report", "this is missing, edited, or not signed by this study's runner.", STATEMENT_FILE)
            if signed is None:
                return
        edited = [name for name, content in files.items() if sha256(content).encode() not in signed.payload]
        yield from (
            Finding("report", "this file was edited after it was signed.", f"{REPORT_FOLDER}/{name}") for name in edited
        )
        expected = statement(files, "verdict", place_in_ledger(self.entries[:number]))
        if not edited and len(files) == len(REPORT_FILES) and signed.payload != expected:
            yield Finding("report", f"this is not the statement for the report of entry {number}.", STATEMENT_FILE)


def witnessed_heads(witness: str | Sequence[str]) -> list[str]:
    heads = [head.strip().lower() for head in ([witness] if isinstance(witness, str) else witness)]
    for head in heads:
        if not re.fullmatch(f"[0-9a-f]{{{_SHORTEST_WITNESS},64}}", head):
            message = f"a head is {_SHORTEST_WITNESS} to 64 hexadecimal digits, as a command printed it, not {head!r}."
            raise UsageError(Finding("witness_format", message, "--witness"))
    return heads


def require_none(*checks: Iterable[Finding]) -> None:
    """Raises IntegrityError with all that the checks find."""
    findings: list[Finding] = []
    for check in checks:
        try:
            findings.extend(check)
        except IntegrityError as error:
            findings += error.findings
    if findings:
        raise IntegrityError(*dict.fromkeys(findings))


def _way_back(content: bytes, wanted: str) -> str:
    if wanted in (sha256(content.replace(b"\r\n", b"\n")), sha256(content.replace(b"\n", b"\r\n"))):
        return "Only its line ends differ: clone the study with its .gitattributes."
    return "Restore it, or have the PI amend the plan."
