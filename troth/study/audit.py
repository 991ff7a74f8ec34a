"""`troth audit`: verify a study without trusting whoever ran it. Only a replay executes any of its code."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from troth.auditors.entry_order import check_entry_order
from troth.auditors.progress import StudyProgress, compute_progress
from troth.auditors.recompute import Recheck, check_shapes
from troth.auditors.verdicts import judge
from troth.contracts.lint.analysis import hypothesis_names
from troth.errors import Exit, Finding, IntegrityError, UsageError, counted
from troth.ledger.keys import KeySource, PrivateKey, PublicKey, load_private_key, load_public_key
from troth.ledger.log import LOG_FILE
from troth.ledger.sources import open_source
from troth.ledger.writer import EVIDENCE_FOLDER, stamped_bytes
from troth.phases.imports.audit import late_readings
from troth.records.entries import Crash, Finish, Start
from troth.records.results import INVALID
from troth.records.verdict import Compliance
from troth.reports.statement import REPORT_FOLDER, build
from troth.study._shared import countersigning
from troth.study._shared.code import snapshot_name
from troth.study._shared.dependencies import check_dependencies
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.report_check import report_files, unsigned_files, wrong_numbers, wrong_pages
from troth.study._shared.status_summary import binding_code, edited_since_finish, unfinished
from troth.study.outcome import Outcome, PathArgument, Progress, concluded, failure, quietly

_SHORTEST_WITNESS = 12


def audit(
    study: PathArgument = ".",
    *,
    trust: KeySource | PublicKey,
    witness: str | Sequence[str] = (),
    replay: bool = False,
    relearn: bool = False,
    key: KeySource | PrivateKey | None = None,
    model: PathArgument | None = None,
    folders: Mapping[str, PathArgument] | None = None,
    countersign: KeySource | PrivateKey | None = None,
    progress: Progress = quietly,
) -> Outcome:
    """Audit a folder or a zip, given the PI's public key. A failed audit is an outcome, not an exception.

    `witness` is a head that was published earlier. `replay` runs the probes again, and `relearn` the lessons too, on
    the model in the folder `model` if it is not where the contract says. `key` opens data that is never revealed.
    `folders` says where data folders are, by name, if not where the contract says.
    """
    trusted, heads = load_public_key(trust), _heads(witness)
    opener, auditor = (None if source is None else load_private_key(source) for source in (key, countersign))
    audited = None
    try:
        audited = _Audit(FrozenStudy(open_source(Path(study))), opener)
        audited.study.require_trust(trusted)
        outcome = audited.run(heads)
        replayed = "not run"
        if (replay or relearn) and audited.study_progress:
            from troth.study._shared.replay import replay_study  # the runners take a while to import

            outcome, replayed = replay_study(
                audited.study, audited.study_progress, outcome, opener, model, folders or {}, relearn, progress
            )
        outcome = audited.with_remarks(outcome, replayed, relearn)
    except IntegrityError as error:
        if audited and audited.study.has_moved_on():
            message = "the study changed while it was audited. Audit it when no other command is running on it."
            raise UsageError(Finding("busy", message, str(study))) from None
        verdicts = dict.fromkeys(audited.hypotheses if audited else (), INVALID)
        return replace(
            failure(error, audited.history.head if audited else None), summary="The audit failed.", verdicts=verdicts
        )
    if auditor and outcome.verdicts and outcome.exit_code != Exit.CRASHED:
        name = countersigning.countersign(audited.study, auditor, replayed)
        outcome = replace(outcome, notes=(*outcome.notes, f"Countersigned in {name}."))
    return outcome


def _heads(witness: str | Sequence[str]) -> list[str]:
    heads = [head.strip().lower() for head in ([witness] if isinstance(witness, str) else witness)]
    for head in heads:
        if not re.fullmatch(f"[0-9a-f]{{{_SHORTEST_WITNESS},64}}", head):
            message = f"a head is {_SHORTEST_WITNESS} to 64 hexadecimal digits, as a command printed it, not {head!r}."
            raise UsageError(Finding("usage", message, "--witness"))
    return heads


def _require(*checks: Iterable[Finding]) -> None:
    findings: list[Finding] = []
    for check in checks:
        try:
            findings.extend(check)
        except IntegrityError as error:
            findings += error.findings
    if findings:
        raise IntegrityError(*dict.fromkeys(findings))


class _Audit:
    """Each step relies on those before it, and raises IntegrityError with all that it found."""

    def __init__(self, study: FrozenStudy, key: PrivateKey | None) -> None:
        if key and key.public not in study.log.keys.values():
            raise UsageError(Finding("key", "only the PI's or the runner's key opens sealed data.", str(key.path)))
        self.study, self.history, self.key = study, study.history, key
        self.hypotheses: list[str] = []
        self.study_progress: StudyProgress | None = None
        self.notes: list[str] = []
        self.skipped: list[str] = []

    def run(self, heads: list[str]) -> Outcome:
        study, history = self.study, self.history
        self.hypotheses = hypothesis_names(history.version.plan)
        _require(self.witnesses(heads), self.evidence_files(), study.altered_files(), study.cut_tail())
        _require(self.timestamps(), check_entry_order(history), check_dependencies(history))
        _require(check_shapes(history))
        study.require_sealed()
        study.load_data(self.key)
        _require(late_readings(history))
        if history.is_reported and not (study.is_half_reported or study.log.torn) and (finish := study.latest_finish):
            return self.finished(finish)
        if not study.is_half_reported and study.lost_report_entry() is None:
            if history.all(Finish):
                _require(unsigned_files(study))
                self.notes.append("The report in the folder is behind the ledger, and its verdicts do not stand.")
            elif report_files(study):
                raise IntegrityError(Finding("report", "the ledger has no entry for this report.", REPORT_FOLDER))
        return self.unfinished()

    def witnesses(self, heads: list[str]) -> Iterator[Finding]:
        for head in heads:
            if not any(item.digest.startswith(head) for item in self.history.entries):
                message = f"the witnessed head {head} is not in the ledger. Its tail was cut, or it was made anew."
                yield Finding("witness", message, LOG_FILE)

    def evidence_files(self) -> Iterator[Finding]:
        yield from self.study.altered_evidence()
        named = set(self.study.named_evidence)
        present = (path.rpartition("/")[2] for path in self.study.source.names(EVIDENCE_FOLDER))
        if strays := sum(name not in named and not name.startswith(".") for name in present):
            self.notes.append(f"No entry names {counted(strays, 'evidence file')}, as after an interrupted command.")

    def timestamps(self) -> Iterator[Finding]:
        for entry in (item.entry for item in self.history.entries if item.entry.body.role == "PI"):
            version = self.history.version_at(entry.number)
            if authority := version.plan.contract.timestamps:
                from troth.ledger.timestamps import authority_name, verify_timestamp

                roots = self.history.fetch(version.pins.files[authority.certificate])
                try:
                    time = verify_timestamp(entry.timestamp or "", roots, stamped_bytes(entry))
                except ValueError as error:
                    yield Finding("timestamp", f"its timestamp is not valid ({error}).", f"{LOG_FILE}:{entry.number}")
                else:
                    self.notes.append(
                        f"The {entry.body.type} existed by {time:%F %T} UTC, says {authority_name(roots)}."
                    )

    def recheck(self, study_progress: StudyProgress, exact: bool) -> Iterator[Finding]:
        recheck = Recheck(self.history, partial(self.study.transcript, key=self.key), exact)
        yield from recheck.run(study_progress)
        if recheck.unreadable:
            self.skipped.append(
                f"the scores and guards of {counted(recheck.unreadable, 'cell')} on data that is sealed"
            )

    def unfinished(self) -> Outcome:
        history, start = self.history, self.history.last(Start)
        self.study_progress = study_progress = compute_progress(history, start.code if start else snapshot_name({}))
        _require(self.recheck(study_progress, exact=False))
        outcome = unfinished(history, study_progress)
        outcome = replace(outcome, summary=f"The record is intact, and has no verdict yet. {outcome.summary}")
        last, crashes = history.entries[-1].entry.body, []
        if self.study.log.torn:
            message = "the last line is torn, as by a crash, which is not tampering. `troth run` repairs it."
            crashes.append(Finding("torn_line", message, f"{LOG_FILE}:{len(history.entries) + 1}"))
        elif self.study.is_half_reported:
            crashes.append(Finding("crash", "the run stopped while it wrote the report. Run it again.", REPORT_FOLDER))
        elif isinstance(last, Crash):
            crashes.append(Finding("crash", last.message, str(last.cell or "")))
        if crashes and not study_progress.violations:
            return replace(outcome, status="failed", findings=(*crashes, *outcome.findings), exit_code=Exit.CRASHED)
        return outcome if study_progress.violations else replace(outcome, exit_code=Exit.WAITING)

    def finished(self, finish: Finish) -> Outcome:
        study, history = self.study, self.study.at_last_finish
        self.study_progress = study_progress = compute_progress(history, finish.code)
        _require(self.premature(study_progress))
        exact = build() == finish.build
        _require(self.recheck(study_progress, exact))
        record = judge(history, study_progress)
        edits = edited_since_finish(study, finish) if binding_code(study) else []
        pages = wrong_pages(study, history, study_progress, finish) if exact else ()
        _require(unsigned_files(study), wrong_numbers(study, finish, record, exact), edits, pages)
        outcome = concluded(record, self.history.head)
        if not exact:
            self.skipped.append("the wording of the two pages, which another build of Troth rendered")
        # The freeze names the build too, so that the runner cannot quietly escape the comparison by naming another.
        if not exact and build() == history.freeze.build:
            message = "the report names another build of Troth than the freeze, so its pages could not be compared."
            compliance: Compliance = "violated" if outcome.compliance == "violated" else "deviated"
            outcome = replace(
                outcome, compliance=compliance, findings=(*outcome.findings, Finding("build", message, "report"))
            )
        summaries = {
            "clean": "The audit passed: the record is intact, and the plan was followed.",
            "deviated": "The record is intact, with deviations that were declared.",
            "violated": f"The record is intact, and shows that {record.what_failed}.",
        }
        exit_code = Exit.DEVIATED if outcome.compliance == "deviated" else outcome.exit_code
        return replace(outcome, summary=summaries[outcome.compliance], exit_code=exit_code)

    def premature(self, study_progress: StudyProgress) -> Iterator[Finding]:
        where = f"{LOG_FILE}:{max(self.history.all(Finish))}"
        if not study_progress.is_over:
            missing = (
                f"{study_progress.pending[0].cell} has no result"
                if study_progress.pending
                else f"it lacks its {study_progress.stage}"
                if study_progress.stage == "import"
                else f"it lacks a {study_progress.stage}"
            )
            yield Finding("conduct", f"the study was reported as finished, but {missing}.", where)

    def with_remarks(self, outcome: Outcome, replayed: str, relearned: bool) -> Outcome:
        plan, skipped = self.history.version.plan, list(self.skipped)
        if plan.obligations:
            skipped += ["the system's answers (--replay)"] * (replayed == "not run")
            skipped.append("the latencies, which no replay can confirm")
        elif replayed == "not run" and not plan.only_imports:
            skipped.append(
                "the subject's answers" + (" and the model's" if plan.contract.model else "") + " (--replay)"
            )
            skipped += [f"the files of the folder {name} (--replay)" for name in plan.contract.folders]
            skipped += ["the PI's scorer (--replay)"] * any(score.function for score in plan.scores.values())
            skipped += ["token ids, features and embeddings in states and latents (--replay)"] * bool(
                plan.contract.model
            )
        skipped += ["the imported numbers, which no replay can confirm"] * bool(plan.imported_conditions)
        skipped += ["the learned states (--relearn)"] * (not relearned and any(p.learn for p in plan.contract.phases))
        notes, signers = list(self.notes), countersigning.countersignatures(self.study)
        for signer in signers:
            which = "this report" if signer.is_current else "another report than this one"
            notes.append(f"{signer.auditor.fingerprint} countersigned {which} (replay: {signer.replay:.20}).")
        if self.study.log.keys["PI"] == self.study.log.keys["runner"]:
            notes.append("The study is self-attested: the PI's key also ran it.")
        notes += [f"Not recomputed: {'; '.join(skipped)}."] if skipped else []
        countersigned = [signer.auditor.text for signer in signers if signer.is_current]
        details = {**outcome.details, "replay": replayed, "not_recomputed": skipped, "countersigned_by": countersigned}
        return replace(outcome, notes=(*outcome.notes, *notes), details=details)
