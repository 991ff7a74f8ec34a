"""From a study's history to its verdict record. The run calls this, and the audit calls it again."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from troth.auditors.caveats import caveats
from troth.auditors.history import PlanVersion, StudyHistory
from troth.auditors.phase import auditor_of, auditors_of
from troth.auditors.progress import StudyProgress, observations
from troth.auditors.violations import broken_cells
from troth.errors import Finding
from troth.records.cells import Cell
from troth.records.entries import Amendment, Opening
from troth.records.evidence import SEALED_ANSWERS, CellEvidence, Check
from troth.records.layout import FAILURES_FOLDER
from troth.records.plan import PREDICTED, SCORE, Plan
from troth.records.results import BLOCKED, INVALID, Analysis, Observations
from troth.records.verdict import Articulation, GuardTotal, SeedTable, VerdictRecord
from troth.registry import METHODS, version_of
lazy from troth.auditors.cut_answers import cut_notes
lazy from troth.auditors.earlier_verdicts import earlier_verdicts
lazy from troth.auditors.looks import look_notes
lazy from troth.auditors.statistics.verdicts import analyse
lazy from troth.records.observations import model_digest

_ABSTAINED = "abstained"


def judge(history: StudyHistory, progress: StudyProgress) -> VerdictRecord:
    """`progress` must be that of a study which is over."""
    version, cells = history.version, counted_cells(history, progress)
    analysis = analyse_study(history, version, progress)
    declared = deviations(history)
    seen = observations(history, version, progress)
    notes = (
        *(look_notes(version.plan, seen) if seen.look else ()),
        *_substitution(version.plan),
        *_identical_conditions(version.plan, cells),
        *(cut_notes(version.plan, cells.values()) if version.plan.model else ()),
        *(summary.tally for summary in progress.imports.values()),
    )
    idle = idle_columns(version.plan, cells.values())
    tables = seed_means(version.plan, seen)
    return VerdictRecord(
        **{**dict(analysis), "notes": (*notes, *analysis.notes)},
        name=version.plan.name,
        contract=version.pins.identity,
        status="failed" if progress.stage == "invalid" else "complete",
        compliance="violated" if _breaks_the_plan(version.plan, analysis) else "deviated" if declared else "clean",
        verdicts=analysis.labels,
        earlier=tuple(earlier_verdicts(history, progress)) if history.last(Amendment) else (),
        deviations=tuple(declared),
        caveats=tuple(caveats(history, progress.code)),
        seeds=tuple(progress.seeds),
        gates=progress.gates,
        calibrated=progress.calibrated,
        tables=tuple(table for table in tables if table.column not in idle),
        guards=guard_totals(version.plan, cells.values()) | _opening_totals(history),
        articulation=tuple(_articulation(history, progress, idle)),
    )


def _breaks_the_plan(plan: Plan, analysis: Analysis) -> bool:
    """A system that fails an obligation is a result. report/1 counted it as a breach, and an audit compares that."""
    is_result = plan.analysis.judged_by and version_of(plan.methods.report) > 1
    return any(not (is_result and finding.where.startswith(FAILURES_FOLDER)) for finding in analysis.findings)


def deviations(history: StudyHistory) -> list[Finding]:
    return list(METHODS.load(history.version.plan.methods.deviations)(history))


def counted_cells(history: StudyHistory, progress: StudyProgress) -> dict[Cell, CellEvidence]:
    """The cells that count, in the plan's order, and any other whose violation is final."""
    entries = [done for _, done in progress.done.values()]
    entries += broken_cells(history, final=True)
    return {done.cell: history.evidence(done) for done in entries}


def guard_totals(plan: Plan, cells: Collection[CellEvidence]) -> dict[str, GuardTotal]:
    return {
        name: _total([cell.checks[name] for cell in cells if name in cell.checks], guard.counts, guard.grade)
        for name, guard in plan.guards.items()
    }


def _total(checks: Collection[Check], unit: str, grade: str) -> GuardTotal:
    checked, violations = sum(check.checked for check in checks), sum(len(check.findings) for check in checks)
    return GuardTotal(checked=checked, unit=unit, grade=grade, violations=violations)


def idle_guards(totals: Mapping[str, GuardTotal]) -> list[Finding]:
    return [
        Finding(name, f"the guard saw no {total.unit} that it could check, so it cannot pass.", f"guards.{name}")
        for name, total in totals.items()
        if not total.checked
    ]


def idle_columns(plan: Plan, cells: Collection[CellEvidence]) -> set[str]:
    """Those not worth showing: with no latent bank in a study, no answer can be said to have abstained."""
    if plan.model is None or version_of(plan.methods.report) == 1:  # an audit compares that wording's tables
        return {PREDICTED}
    unadapted = (cell for cell in cells if not plan.has_adapter(cell.cell.condition))
    uses_latents = any(0 in cell.columns.get(_ABSTAINED, ()) for cell in unadapted)
    return {PREDICTED} if uses_latents else {PREDICTED, _ABSTAINED}


def seed_means(plan: Plan, seen: Observations) -> Iterator[SeedTable]:
    for phase in plan.phases.values():
        for column, kind in phase.columns.items():
            tables = {key.condition: table for key, table in seen.tables.items() if key[::2] == (phase.name, column)}
            if phase.part and seen.scored:
                tables = {name: table[:, seen.scored[str(phase.items)]] for name, table in tables.items()}
            if tables:
                rows = {name: tuple(map(_finite, table.mean(axis=1).tolist())) for name, table in tables.items()}
                items = next(iter(tables.values())).shape[1] if kind.per_item else 0
                yield SeedTable(phase=phase.name, column=column, grade=kind.grade, items=items, rows=rows)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def analyse_study(
    history: StudyHistory,
    version: PlanVersion,
    progress: StudyProgress,
    replaced: Mapping[Cell, CellEvidence] | None = None,
) -> Analysis:
    """`replaced` has evidence to judge in place of the recorded, such as a replay's."""
    plan, cells = version.plan, (counted_cells(history, progress) | dict(replaced or {})).values()
    violations = [*progress.violations, *(idle_guards(guard_totals(plan, cells)) if progress.stage == "done" else ())]
    overruled = {name: (BLOCKED, reason) for name, reason in progress.blocked.items()}
    if violations:
        first = violations[0]
        reason = f"{first.code} failed at {first.where}: {first.message}"
        overruled = dict.fromkeys(plan.analysis.hypotheses, (INVALID, reason))
    if plan.analysis.judged_by:
        analysis = auditor_of(plan, plan.phases[plan.analysis.judged_by]).judge(cells, overruled)
    else:
        analysis = analyse(plan, observations(history, version, progress, replaced), overruled)
    return analysis.model_copy(update={"findings": (*violations, *analysis.findings)})


def _opening_totals(history: StudyHistory) -> dict[str, GuardTotal]:
    checks = {(opening.digest, opening.code): opening.check for opening in history.all(Opening).values()}.values()
    return {SEALED_ANSWERS: _total(checks, "answers", "measured")} if checks else {}


def _articulation(history: StudyHistory, progress: StudyProgress, idle: Collection[str]) -> Iterator[Articulation]:
    has_adapter = any(map(history.version.plan.has_adapter, history.version.plan.conditions))
    for cell, (task, done) in progress.done.items():
        evidence = history.evidence(done)
        if evidence.answers is not None:
            abstained = evidence.columns.get(_ABSTAINED) if has_adapter or _ABSTAINED not in idle else None
            yield Articulation(
                cell=cell,
                items=len(evidence.columns[SCORE]),
                abstained=None if abstained is None else abstained.count(1),
                raw_traces=task.raw_traces,
                persistent_bytes=task.state.bytes if task.state else 0,
                model_digest=model_digest(evidence) if evidence.observations else None,
            )


def _substitution(plan: Plan) -> Iterator[str]:
    if (model := plan.model) and model.in_place_of:
        yield f"The study was registered for {model.in_place_of}. It ran on {model.id} in its place."


def _identical_conditions(plan: Plan, cells: Mapping[Cell, CellEvidence]) -> Iterator[str]:
    outputs: dict[str, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
    auditors = {auditor.phase.name: auditor for auditor in auditors_of(plan)}
    for cell, evidence in cells.items():
        if evidence.answers and cell.phase in auditors:
            outputs[cell.phase][cell.condition].append(auditors[cell.phase].outputs_digest(evidence))
    for phase, by_condition in outputs.items():
        alike: dict[tuple[object, ...], list[str]] = defaultdict(list)
        for condition, answers in by_condition.items():
            alike[tuple(answers)].append(condition)
        for names in (names for names in alike.values() if len(names) > 1):
            yield (
                f"In {phase}, the conditions {', '.join(names[:-1])} and {names[-1]} gave identical outputs for every "
                "item and seed. If they should differ, the subject may be ignoring what sets them apart."
            )
