"""`troth audit`: verify a study without trusting whoever ran it. Only a replay executes any of its code."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from troth.auditors.conduct import unrecorded
from troth.auditors.entry_order import check_entry_order
from troth.auditors.phase import auditors_of
from troth.auditors.progress import StudyProgress, compute_progress
from troth.auditors.recompute import Recomputation, check_shapes
from troth.auditors.verdicts import judge
from troth.errors import Exit, Finding, IntegrityError, UpgradeError, UsageError, counted
from troth.ledger.keys import KeySource, PublicKey, load_public_key
from troth.ledger.open_source import open_source
from troth.records.entries import DependencyResult, Finish, Start
from troth.records.layout import COUNTERSIGNATURES, LOG_FILE
from troth.records.plan import Plan
from troth.records.results import INVALID
from troth.registry import GUARDS, METHODS, REPORT, SCORERS, Registry, name_of
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.record import require_none, witnessed_heads
from troth.study._shared.report_check import unsigned_files, wrong_numbers, wrong_pages
from troth.study.outcome import Outcome, PathArgument, Progress, concluded, failure, quietly
lazy from troth.auditors.dependencies import check_dependencies
lazy from troth.auditors.newer_methods import notes_on_newer_methods
lazy from troth.ledger.private_keys import PrivateKey, load_private_key
lazy from troth.study._shared import countersigning
lazy from troth.study._shared.countersigning import countersignatures
lazy from troth.study._shared.newer_record import as_tampering
lazy from troth.study._shared.other_studies import outdated_dependencies
lazy from troth.study._shared.recompile import with_recompiled
lazy from troth.study._shared.replay import ReplayOptions, replay_study
lazy from troth.study._shared.status_summary import audited_unfinished
lazy from troth.study._shared.timestamp_check import check_timestamps
lazy from troth.study._shared.trusted_plugins import trusted_plugins


def audit(
    study: PathArgument = ".",
    *,
    trust: KeySource | PublicKey,
    witness: str | Sequence[str] = (),
    replay: bool = False,
    relearn: bool = False,
    recompile: bool = False,
    plugins: str | Sequence[str] = (),
    key: KeySource | PrivateKey | None = None,
    model: PathArgument | None = None,
    folders: Mapping[str, PathArgument] | None = None,
    countersign: KeySource | PrivateKey | None = None,
    progress: Progress = quietly,
) -> Outcome:
    """Audit a folder or a zip, given the PI's public key. A failed audit is an outcome, not an exception.

    `witness` is a head that was published earlier. `replay` runs the probes again, and `relearn` the lessons too, on
    the model in the folder `model` if it is not where the contract says. `key` opens data that stays sealed.
    `folders` says where data folders are, by name, if not where the contract says. `recompile` checks that the
    contract gives the signed plan. `plugins` names those that may be imported.
    """
    trusted, heads = load_public_key(trust), witnessed_heads(witness)
    opener, auditor = (None if source is None else load_private_key(source) for source in (key, countersign))
    audited = None
    try:
        audited = _Audit(FrozenStudy(open_source(Path(study)), opener), opener)
        audited.study.require_trust(trusted)
        outcome = audited.with_findings_beside(audited.run(heads, [plugins] if isinstance(plugins, str) else plugins))
        replayed = "not run"
        if (replay or relearn) and audited.progress:
            options = ReplayOptions(opener, model, folders or {}, relearn, audited.plugins, progress)
            outcome, replayed = replay_study(audited.study, audited.progress, outcome, options)
        if recompile:
            outcome = with_recompiled(outcome, audited.history.versions, audited.plugins)
        outcome = audited.with_remarks(outcome, replayed, relearn)
    except (IntegrityError, UpgradeError) as caught:
        error = as_tampering(caught, Path(study), trusted, heads)
        if audited and audited.study.has_moved_on():
            message = "the study changed while it was audited. Audit it when no other command is running on it."
            raise UsageError(Finding("busy", message, str(study))) from None
        verdicts = dict.fromkeys(audited.hypotheses if audited else (), INVALID)
        return replace(
            failure(error, audited.history.head if audited else None), summary="The audit failed.", verdicts=verdicts
        )
    if auditor and outcome.verdicts and outcome.exit_code != Exit.CRASHED and outcome.details.get("confirmed", True):
        name = countersigning.countersign(audited.study, auditor, replayed)
        outcome = replace(outcome, notes=(*outcome.notes, f"Countersigned in {name}."))
    return outcome


class _Audit:
    """Each step relies on those before it, and raises IntegrityError with all that it found."""

    def __init__(self, study: FrozenStudy, key: PrivateKey | None) -> None:
        if key and not study.is_opened_to(key.public):
            message = (
                "this key opens nothing here. The PI opens sealed data to it with `troth pack --key PI --for KEY.pub`."
            )
            raise UsageError(Finding("key", message, str(key.path)))
        self.study, self.history, self.key = study, study.history, key
        self.hypotheses: list[str] = []
        self.plugins: list[str] = []
        self.progress: StudyProgress | None = None
        self.notes: list[str] = []
        self.skipped: list[str] = []

    def run(self, heads: list[str], plugins: Sequence[str]) -> Outcome:
        study, history = self.study, self.history
        self.hypotheses = list(history.version.plan.analysis.hypotheses)
        require_none(study.missing_witnesses(heads), study.altered_evidence(), study.altered_files(), study.cut_tail())
        is_stamped = any(version.plan.timestamps for version in history.versions)
        require_none(
            check_timestamps(history, self.notes) if is_stamped else (),
            check_entry_order(history),
            check_dependencies(history) if history.last(DependencyResult) else (),
        )
        require_none(check_shapes(history))
        study.require_sealed()
        study.load_data(self.key)
        require_none(*(auditor.entries_out_of_turn(history) for auditor in auditors_of(history.version.plan)))
        if plugins:
            self.plugins, unused = trusted_plugins(history.version, plugins)
            self.notes += [f'The study uses no plug-in "{name}", so that was not imported.' for name in unused]
        if history.is_reported and not (study.is_half_reported or study.log.torn) and (finish := study.latest_finish):
            return self.finished(finish)
        if not study.is_half_reported and study.lost_report_entry() is None:
            require_none(unsigned_files(study))
            if history.all(Finish):
                self.notes.append("The report in the folder is behind the ledger, and its verdicts do not stand.")
        start = history.last(Start)
        progress = compute_progress(history, start.code if start else "0" * 64 + ".json")
        self.recompute(progress, same_wording=False)
        return audited_unfinished(study, progress)

    def recompute(self, progress: StudyProgress, same_wording: bool) -> Recomputation:
        self.progress, read = progress, partial(self.study.transcript, key=self.key)
        recomputation = Recomputation(self.history, read, same_wording, self.plugins)
        require_none(recomputation.run(progress))
        if recomputation.unreadable:
            self.skipped.append(
                f"the scores and guards of {counted(recomputation.unreadable, 'cell')} on data that is sealed (--key)"
            )
        return recomputation

    def finished(self, finish: Finish) -> Outcome:
        study, history, same_wording = self.study, self.study.at_last_finish, finish.report == REPORT
        progress = compute_progress(history, finish.code)
        require_none(self.premature(progress))
        recomputation = self.recompute(progress, same_wording)
        record = judge(history, progress)
        edits = study.edited_since(finish) if study.binding_code() else []
        pages = wrong_pages(study, history, progress, finish) if same_wording else ()
        require_none(unsigned_files(study), wrong_numbers(study, finish, record), edits, pages)
        if not same_wording:
            self.skipped.append(f"the wording of the two pages, which is {finish.report} and not today's {REPORT}")
        if _has_older_methods(history.version.plan):
            self.notes += notes_on_newer_methods(recomputation, progress, record.verdicts)
        outcome = concluded(record, self.history.head)
        summaries = {
            "clean": "The audit passed: the record is intact, and the plan was followed.",
            "deviated": "The record is intact, with deviations on it.",
            "violated": f"The record is intact, and shows that {record.what_failed}.",
        }
        if record.findings:
            return replace(outcome, summary=summaries["violated"])
        exit_code = outcome.exit_code or (Exit.DEVIATED if outcome.compliance == "deviated" else Exit.DONE)
        return replace(outcome, summary=summaries[outcome.compliance], exit_code=exit_code)

    def with_findings_beside(self, outcome: Outcome) -> Outcome:
        """What the record could not say when it was signed, and the files beside it now show."""
        found = [unrecorded(strays)] if (strays := self.study.unrecorded_results()) else []
        found += outdated_dependencies(self.study) if self.history.version.plan.depends_on else []
        if not found or outcome.compliance == "violated":
            return replace(outcome, findings=(*outcome.findings, *found))
        return replace(
            outcome,
            summary="The record is intact, with deviations that it does not declare."
            if outcome.verdicts
            else outcome.summary,
            compliance="deviated",
            findings=(*found, *outcome.findings),
            exit_code=Exit.DEVIATED if outcome.exit_code == Exit.DONE else outcome.exit_code,
        )

    def premature(self, progress: StudyProgress) -> Iterator[Finding]:
        if not progress.is_over:
            lacking = f"it lacks {'its' if progress.stage == 'import' else 'a'} {progress.stage}"
            missing = f"{progress.pending[0].cell} has no result" if progress.pending else lacking
            where = f"{LOG_FILE}:{max(self.history.all(Finish))}"
            yield Finding("conduct", f"the study was reported as finished, but {missing}.", where)

    def not_recomputed(self, replayed: bool, relearned: bool) -> list[str]:
        plan = self.history.version.plan
        skipped = [*self.skipped, *(part for a in auditors_of(plan) for part in a.not_recomputed(replayed, relearned))]
        skipped += [
            f"the files of the folder {name} (--replay)" for name in plan.folders if plan.has_cells and not replayed
        ]
        for kind, units in (("score", plan.scores), ("guard", plan.guards)):
            untrusted = (
                (name, unit.plugin) for name, unit in units.items() if unit.plugin not in (None, *self.plugins)
            )
            skipped += [f'the {kind} "{name}" (--plugin {plugin})' for name, plugin in untrusted]
        if missing := self.study.unavailable:
            skipped.append(f"the size and contents of {counted(len(missing), 'state')} whose file is not available")
        if any(item.entry.is_newer for item in self.history.entries):
            skipped.append("what a newer Troth added to the record (upgrade Troth)")
        return list(dict.fromkeys(skipped))

    def with_remarks(self, outcome: Outcome, replayed: str, relearned: bool) -> Outcome:
        skipped, notes = self.not_recomputed(replayed != "not run", relearned), list(self.notes)
        if strays := len(self.study.unnamed_evidence()) - len(self.study.unrecorded_results()):
            notes.append(f"No entry names {counted(strays, 'evidence file')}, as after an interrupted command.")
        signers = []
        if self.study.source.names(COUNTERSIGNATURES):
            signers = countersignatures(self.study)
        for signer in signers:
            which = "this report" if signer.is_current else "another report than this one"
            notes.append(f"{signer.auditor.fingerprint} countersigned {which} (replay: {signer.replay:.20}).")
        if self.study.log.keys["PI"] == self.study.log.keys["runner"]:
            notes.append("The study is self-attested: the PI's key also ran it.")
        notes += [f"Not recomputed: {'; '.join(skipped)}."] if skipped else []
        countersigned = [signer.auditor.text for signer in signers if signer.is_current]
        details = {
            **outcome.details,
            "not_available": self.study.unavailable,
            "replay": replayed,
            "not_recomputed": skipped,
            "countersigned_by": countersigned,
        }
        return replace(outcome, notes=(*outcome.notes, *notes), details=details)


def _has_older_methods(plan: Plan) -> bool:
    used: list[tuple[Registry[Any], str]] = [(METHODS, plan.methods.intervals)]
    used += [(METHODS, plan.methods.sealed_answers), (METHODS, plan.methods.deviations)]
    used += [(SCORERS, score.method) for score in plan.scores.values() if not score.plugin]
    used += [(GUARDS, guard.method) for guard in plan.guards.values() if not guard.plugin]
    return any(registry.newest(name_of(method)) != method for registry, method in used)
