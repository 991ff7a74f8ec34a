"""`troth try`: every guard on, open data only, and no key, ledger or verdict."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from troth.auditors.cut_answers import cut_notes
from troth.auditors.verdicts import guard_totals, idle_guards
from troth.errors import Exit, Finding, IntegrityError, UsageError, WorkerError, counted
from troth.records.layout import LOG_FILE
from troth.records.verdict import Compliance
from troth.runners.phase import runner_of
from troth.study._shared.draft import read_draft
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.generate_data import with_rehearsal_data
from troth.study._shared.rehearsal import Rehearsal
from troth.study._shared.status_summary import with_imports
from troth.study._shared.study_folder import study_folder
from troth.study.outcome import Outcome, PathArgument, Progress, failure, quietly


def rehearse(study: PathArgument = ".", *, jobs: int | None = None, progress: Progress = quietly) -> Outcome:
    """Run the plan on its first seed. Open data stands in for sealed data, and nothing is written."""
    folder = study_folder(study)
    frozen = None
    with suppress(IntegrityError):  # a rehearsal needs no ledger, so a damaged one does not stop it
        if folder.locate(LOG_FILE).exists():
            (candidate := FrozenStudy(folder)).load_data()
            frozen = candidate.history
    draft = with_rehearsal_data(read_draft(folder, open_only=True, frozen=frozen.version if frozen else None))
    draft.require_runnable()
    runners = [runner_of(draft.plan, phase) for phase in draft.plan.phases.values()]
    is_as_frozen = frozen is not None and frozen.version.pins.identity == draft.parsed.identity
    previews = [
        summary for runner in runners if (summary := runner.preview(folder.path, draft.data, frozen, is_as_frozen))
    ]
    if not draft.plan.has_cells:
        return with_imports(Outcome("Nothing was recorded, and a rehearsal gives no verdict."), previews, ahead=True)
    rehearsal = Rehearsal(draft, draft.plan.seeds[:1], progress)
    try:
        pinned = frozen.version.pins.frozen_code if frozen else None
        violations = rehearsal.run(jobs, frozen.code(pinned.snapshot) if frozen and pinned else None)
    except WorkerError as error:
        return replace(failure(error), notes=tuple(rehearsal.notes))
    if rehearsed := next(filter(None, (runner.rehearsed(rehearsal.cells) for runner in runners)), None):
        outcome = _warned(Outcome(rehearsed.summary, notes=rehearsed.notes, details=rehearsed.details), rehearsal)
        broken = replace(_broken(outcome, rehearsed.findings), compliance=outcome.compliance)
        return broken if rehearsed.findings else outcome
    if not rehearsal.cells:
        message = "no cell could run on open data, so nothing was rehearsed. Add open data that is like the sealed."
        return replace(failure(UsageError(Finding("nothing_rehearsed", message))), notes=tuple(rehearsal.notes))
    totals = guard_totals(draft.plan, rehearsal.cells)
    notes = [*rehearsal.notes, *(f"{name} checked {total.checked:,} {total.unit}." for name, total in totals.items())]
    notes += rehearsal.wrong_answers.notes()
    outcome = Outcome(
        f"The rehearsal ran {counted(len(rehearsal.cells), 'cell')}, and no guard objected. It gives no verdict.",
        notes=(*notes, *cut_notes(draft.plan, rehearsal.cells)),
        details={"guards": {name: total.checked for name, total in totals.items()}},
    )
    if violations := violations or (idle_guards(totals) if rehearsal.is_whole else []):
        return _broken(
            replace(outcome, summary="The rehearsal broke a guard. A real run would be INVALID."), violations
        )
    return with_imports(_warned(outcome, rehearsal), previews, ahead=True)


def _warned(outcome: Outcome, rehearsal: Rehearsal) -> Outcome:
    advice = "In a run this is a deviation, unless the contract has `accept: [{}]`."
    deviations = [replace(f, message=f"{f.message} {advice.format(f.code)}") for f in rehearsal.deviations]
    caveats = [f"A run's report would say: {found}" for found in rehearsal.caveats]
    compliance: Compliance = "deviated" if deviations else outcome.compliance
    return replace(outcome, compliance=compliance, findings=tuple(deviations), notes=(*caveats, *outcome.notes))


def _broken(outcome: Outcome, findings: Iterable[Finding]) -> Outcome:
    return replace(outcome, status="failed", compliance="violated", findings=tuple(findings), exit_code=Exit.VIOLATED)
