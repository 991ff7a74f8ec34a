"""From a case to its verdict record. The run calls this, and the audit calls it again."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from troth.auditors.deviations import deviations
from troth.auditors.guards import GUARDS, sealed_answers
from troth.auditors.history import PlanVersion, StudyHistory
from troth.auditors.progress import StudyProgress, compute_progress, observations
from troth.auditors.statistics import analyse
from troth.contracts.lint.analysis import hypothesis_names
from troth.errors import Finding
from troth.phases.obligations.verdicts import analyse_obligations, pooled
from troth.records.entries import Amendment, CellDone, Imported, Opening
from troth.records.evidence import CellEvidence
from troth.records.plan import Cell, Plan
from troth.records.results import BLOCKED, INVALID, Analysis, Observations
from troth.records.verdict import Articulation, EarlierVerdicts, GuardTotal, SeedTable, VerdictRecord


def judge(history: StudyHistory, progress: StudyProgress) -> VerdictRecord:
    """`position` must be one where the study is over."""
    version = history.version
    cells = counted_cells(history, progress)
    guards = guard_totals(version.plan, cells.values()) | _opening_totals(history)
    seen = observations(history, version, progress)
    analysis = _analyse(history, version, progress, seen)
    declared = deviations(history)
    notes = (
        *_substitution(version.plan),
        *_identical_conditions(version.plan, cells),
        *(own.tally for own in progress.imports.values()),
    )
    return VerdictRecord(
        **{**dict(analysis), "notes": (*notes, *analysis.notes)},
        name=version.plan.contract.name,
        contract=version.pins.identity,
        status="failed" if progress.stage == "invalid" else "complete",
        compliance="violated" if analysis.findings else "deviated" if declared else "clean",
        verdicts=_verdicts(analysis),
        earlier=tuple(_earlier_verdicts(history, progress)),
        deviations=tuple(declared),
        seeds=tuple(progress.seeds),
        gates=progress.gates,
        calibrated=progress.calibrated,
        tables=tuple(seed_tables(version.plan, seen)),
        guards=guards,
        articulation=tuple(_articulation(history, progress)),
        obligations=pooled(cells.values()),
    )


def counted_cells(history: StudyHistory, progress: StudyProgress) -> dict[Cell, CellEvidence]:
    """The cells that count, in the plan's order, and any other that broke a guard."""
    entries = [done for _, done in progress.done.values()]
    entries += [done for done in history.all(CellDone).values() if done.violated]
    return {done.cell: history.evidence(done) for done in entries}


def guard_totals(plan: Plan, cells: Iterable[CellEvidence]) -> dict[str, GuardTotal]:
    cells = list(cells)
    return {
        name: GuardTotal(
            checked=sum(check.checked for check in checks),
            unit=GUARDS[name].unit,
            grade=GUARDS[name].grade_in(plan),
            violations=sum(len(check.findings) for check in checks),
        )
        for name in plan.contract.guards.enabled()
        for checks in [[cell.checks[name] for cell in cells if name in cell.checks]]
    }


def idle_guards(totals: Mapping[str, GuardTotal]) -> list[Finding]:
    return [
        Finding(name, f"the guard saw no {total.unit} that it could check, so it cannot pass.", f"guards.{name}")
        for name, total in totals.items()
        if not total.checked
    ]


def seed_tables(plan: Plan, seen: Observations) -> Iterator[SeedTable]:
    for phase in plan.contract.phases:
        for column, kind in plan.columns(phase).items():
            own = {key.condition: table for key, table in seen.tables.items() if key[::2] == (phase.name, column)}
            if own:
                rows = {name: tuple(map(_finite, table.mean(axis=1).tolist())) for name, table in own.items()}
                items = next(iter(own.values())).shape[1] if kind.per_item else 0
                yield SeedTable(phase=phase.name, column=column, grade=kind.grade, items=items, rows=rows)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _verdicts(analysis: Analysis) -> dict[str, str]:
    return {name: result.verdict for name, result in analysis.hypotheses.items()}


def _analyse(history: StudyHistory, version: PlanVersion, progress: StudyProgress, seen: Observations) -> Analysis:
    violations = list(progress.violations)
    if progress.stage == "done":
        violations += idle_guards(guard_totals(version.plan, counted_cells(history, progress).values()))
    overruled = {name: (BLOCKED, reason) for name, reason in progress.blocked.items()}
    if violations:
        first = violations[0]
        reason = f"{first.code} failed at {first.where}: {first.message}"
        overruled = dict.fromkeys(hypothesis_names(version.plan), (INVALID, reason))
    if terms := version.plan.obligations:
        analysis = analyse_obligations(terms, counted_cells(history, progress).values(), overruled)
    else:
        analysis = analyse(version.plan, seen, overruled)
    return analysis.model_copy(update={"findings": (*violations, *analysis.findings)})


def _earlier_verdicts(history: StudyHistory, final: StudyProgress) -> Iterator[EarlierVerdicts]:
    """Where the recorded cells also complete a plan that was amended after results were seen, its verdicts."""
    codes = dict.fromkeys(done.code for done in reversed(history.all(CellDone).values()))
    codes |= dict.fromkeys(body.code for body in history.all(Imported).values())
    for count, (version, amendment) in enumerate(
        zip(history.versions, history.all(Amendment).values(), strict=False), 1
    ):
        if not amendment.results_seen or final.stage == "invalid":
            continue
        # As things stood at the amendment if the study was over by then, and otherwise as they stand now.
        then = history.until(history.versions[count].number - 1)
        places = ((view, compute_progress(view, code, version)) for view in (then, history) for code in codes)
        if found := next(((view, progress) for view, progress in places if progress.is_over), None):
            view, progress = found
            analysis = _analyse(view, version, progress, observations(view, version, progress))
            yield EarlierVerdicts(before_amendment=count, contract=version.pins.identity, verdicts=_verdicts(analysis))


def _opening_totals(history: StudyHistory) -> dict[str, GuardTotal]:
    checks = {(opening.digest, opening.code): opening.check for opening in history.all(Opening).values()}.values()
    if not checks:
        return {}
    checked, violations = sum(check.checked for check in checks), sum(len(check.findings) for check in checks)
    return {sealed_answers.NAME: GuardTotal(checked=checked, unit="answers", grade="measured", violations=violations)}


def _articulation(history: StudyHistory, progress: StudyProgress) -> Iterator[Articulation]:
    for cell, (task, done) in progress.done.items():
        evidence = history.evidence(done)
        if evidence.answers is not None:
            abstained = evidence.columns.get("abstained")
            yield Articulation(
                cell=cell,
                items=len(evidence.columns["score"]),
                abstained=None if abstained is None else abstained.count(1),
                raw_traces=task.raw_traces,
                persistent_bytes=task.state.bytes if task.state else 0,
                model_digest=evidence.referee_model.after if evidence.referee_model else None,
            )


def _substitution(plan: Plan) -> Iterator[str]:
    if (model := plan.contract.model) and model.in_place_of:
        yield f"The study was registered for {model.in_place_of}. It ran on {model.id} in its place."


def _identical_conditions(plan: Plan, cells: Mapping[Cell, CellEvidence]) -> Iterator[str]:
    outputs: dict[str, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
    for cell, evidence in cells.items():
        if evidence.answers:
            lesions = plan.phases[cell.phase].lesions
            lesioned = (tuple(evidence.columns[name]) for name in (lesions.columns if lesions else ()))
            outputs[cell.phase][cell.condition].append((evidence.answers, *lesioned))
    for phase, by_condition in outputs.items():
        alike: dict[tuple[object, ...], list[str]] = defaultdict(list)
        for condition, answers in by_condition.items():
            alike[tuple(answers)].append(condition)
        for names in (names for names in alike.values() if len(names) > 1):
            yield (
                f"In {phase}, the conditions {', '.join(names[:-1])} and {names[-1]} gave identical outputs for every "
                "item and seed. If they should differ, the subject may be ignoring what sets them apart."
            )
