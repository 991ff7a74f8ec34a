"""Compute again, from the evidence, what the referee recorded about each cell."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

from troth.auditors.history import PlanVersion, StudyHistory, scored_data
from troth.auditors.phase import auditor_of, auditors_of
from troth.auditors.progress import StudyProgress
from troth.auditors.tasks import Task
from troth.errors import Finding, UnavailableError
from troth.records.cells import Cell
from troth.records.entries import Opening
from troth.records.evidence import CellEvidence, Check, Transcript
from troth.records.layout import LOG_FILE
from troth.records.plan import SCORE, Plan
from troth.registry import GUARDS, SCORERS
lazy from troth.auditors.guards.base import GuardContext, check_cell
lazy from troth.auditors.openings import recheck_opening

ReadTranscript = Callable[[str], Transcript | None]
"""Gives None for a transcript that is encrypted to others."""


def check_shapes(history: StudyHistory) -> Iterator[Finding]:
    """Each cell's evidence is that cell's, and is whole. Everything else relies on this."""
    for number, version, done in history.cells_with_plans():
        plan, evidence = version.plan, history.readable_evidence(done)
        may_be_sealed = bool(plan.sealed_sources(plan.phases[done.cell.phase]))
        if evidence is None and may_be_sealed:
            continue
        if evidence is None:
            yield Finding("evidence", f"the evidence of {done.cell} is sealed for no reason.", f"{LOG_FILE}:{number}")
            continue
        faults = shape_faults(version, done.cell, done.cache_key, done.violated, evidence)
        # An encrypted transcript would excuse its scores from being computed again.
        files = (evidence.transcript, evidence.state.file if evidence.state else "")
        is_sealed = any(map(history.sealed_files.copy_of, files))
        if (is_sealed and not may_be_sealed) or not evidence.transcript.endswith(_transcript_suffixes(plan, done.cell)):
            faults.append("has a transcript that is not kept as the contract says")
        for fault in faults:
            yield Finding("evidence", f"the evidence of {done.cell} {fault}.", f"{LOG_FILE}:{number}")


def _transcript_suffixes(plan: Plan, cell: Cell) -> tuple[str, ...]:
    """In format 1, a cell names its encrypted transcript itself."""
    return (".json", ".age") if plan.reveal == "never" and plan.is_sealed(plan.phases[cell.phase]) else (".json",)


def shape_faults(version: PlanVersion, cell: Cell, key: str, violated: bool, evidence: CellEvidence) -> list[str]:
    phase = version.plan.phases[cell.phase]
    rows, columns = version.pins.data[phase.scored_data].rows if phase.scored_data else 1, phase.columns
    if phase.part:  # its size follows from the data, and is checked against that
        rows = len(evidence.columns.get(SCORE, ()))
    stopped_early = violated and phase.scores_answers and evidence.answers is None
    faults = {
        "belongs to another cell": (evidence.cell, evidence.cache_key) != (cell, key),
        "lacks some of its numbers": not stopped_early
        and (set(evidence.columns) != set(columns) or (evidence.answers is None) == phase.scores_answers),
        "has numbers of the wrong count or range": any(
            name not in columns
            or len(values) != rows
            or min((value for value in values if value is not None), default=columns[name].high) < columns[name].low
            or max((value for value in values if value is not None), default=columns[name].low) > columns[name].high
            for name, values in evidence.columns.items()
        ),
        "lacks its state": (evidence.state is None) == phase.makes_state,
        "lacks a guard's check": set(evidence.checks) != set(version.plan.guards_of(cell.condition)),
        "hides a violation": violated != bool(evidence.violations),
    }
    return [
        *(fault for fault, holds in faults.items() if holds),
        *auditor_of(version.plan, phase).shape_faults(evidence),
    ]


class Recomputation:
    def __init__(
        self, history: StudyHistory, read_transcript: ReadTranscript, same_wording: bool, plugins: Collection[str]
    ) -> None:
        """With `same_wording`, counts and messages must agree too. The units of other `plugins` are passed over."""
        self.history, self.plan, self.data = history, history.version.plan, history.data
        self.read_transcript, self.same_wording = read_transcript, same_wording
        trusted = {None, *plugins}
        self.guards = {name: unit.load(GUARDS) for name, unit in self.plan.guards.items() if unit.plugin in trusted}
        scores = self.plan.scores.items()
        self.scorers = {
            name: unit.load(SCORERS) for name, unit in scores if unit.plugin in trusted and not unit.function
        }
        self.auditors = {auditor.phase.name: auditor for auditor in auditors_of(self.plan)}
        self.code = cache(history.code)
        self.unreadable = 0

    def run(self, progress: StudyProgress) -> Iterator[Finding]:
        for number, opening in self.history.all(Opening).items():
            faults = recheck_opening(number, opening, self)
            yield from (Finding("recomputed", fault, f"ledger/log.jsonl:{number}") for fault in faults)
        for task, done in progress.done.values():
            evidence = self.history.readable_evidence(done)
            if evidence is None or (transcript := self.transcript(evidence)) is None:
                self.unreadable += 1
            elif fault := next(self.cell(task, evidence, transcript), None):
                yield Finding("recomputed", f"{done.cell}: {fault}", f"ledger/evidence/{done.evidence}")

    def transcript(self, evidence: CellEvidence) -> Transcript | None:
        is_readable = all(name in self.data for name in self.plan.open_data(evidence.cell.phase))
        return self.read_transcript(evidence.transcript) if is_readable else None

    def cell(self, task: Task, evidence: CellEvidence, transcript: Transcript) -> Iterator[str]:
        """The caller stops at the first fault, so each step can rely on those before."""
        try:
            with suppress(UnavailableError):  # the audit lists the states that are not here
                if task.intervention(self.plan, self.history.fetch) != evidence.intervention:
                    yield "the recorded intervention is not the one that the contract makes on its state."
        except ValueError as error:
            yield f"its intervention cannot be made: {error}."
        auditor = self.auditors[task.cell.phase]
        with suppress(UnavailableError):
            yield from auditor.recompute(task, evidence, transcript, self)
        for column, scoring in auditor.scorings(task, transcript, self.data).items():
            if evidence.answers is not None and scoring.score in self.scorers:
                yield from self.compare(evidence, column, scoring.by(self.scorers[scoring.score]))
        if self.guards:
            context = GuardContext(self.plan, evidence, transcript, self.data, task.state, code=self.code(task.code))
            yield from self.agree(evidence.checks, check_cell(self.guards, context))

    def compare(self, evidence: CellEvidence, column: str, values: Sequence[float | None]) -> Iterator[str]:
        if values != (recorded := evidence.columns[column]):
            at = next(index for index, value in enumerate(values) if value != recorded[index])
            where = scored_data(self.plan, self.plan.phases[evidence.cell.phase], self.data).where(at)
            yield f"{where} has the {column} {recorded[at]} on record, but its answer gives {values[at]}."

    def agree(self, recorded: Mapping[str, Check], computed: Mapping[str, Check]) -> Iterator[str]:
        for name, check in computed.items():
            if check.findings and not recorded[name].findings:
                yield f"the record says that {name} passed, but {check.findings[0].message}"
            elif self.same_wording and check != recorded[name]:
                yield f"the recorded result of {name} is not what its evidence gives."
