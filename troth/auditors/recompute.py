"""Compute again, from the evidence, what the referee recorded about each cell."""

from collections.abc import Callable, Iterator, Mapping

from troth.auditors.guards import check_cell, sealed_answers
from troth.auditors.guards.base import GuardContext
from troth.auditors.history import PlanVersion, StudyHistory, labels_of
from troth.auditors.progress import StudyProgress, cells_with_plans
from troth.auditors.scans.traces import MODEL_FORMS, Lessons, taught_phases
from troth.auditors.scorers.base import answers_digest, score_answers, scorings
from troth.auditors.tasks import Task
from troth.contracts.schema import Phase
from troth.errors import Finding
from troth.phases.probe.choices import recheck_choices
from troth.records.entries import Opening
from troth.records.evidence import CellEvidence, Check, StateObservation, Transcript
from troth.records.plan import Cell
from troth.records.tensors import read_tensors

ReadTranscript = Callable[[str], Transcript | None]
"""Gives None for a transcript that is encrypted to others."""


def check_shapes(history: StudyHistory) -> Iterator[Finding]:
    """Each cell's evidence is that cell's, and is whole. Everything else relies on this."""
    for number, version, done in cells_with_plans(history):
        evidence, plan = history.evidence(done), version.plan
        faults = shape_faults(version, done.cell, done.basis, done.violated, evidence)
        # An encrypted transcript would excuse its scores from being computed again.
        is_hidden = plan.contract.reveal == "never" and plan.is_sealed(plan.phases[done.cell.phase])
        if not evidence.transcript.endswith(".age" if is_hidden else ".json"):
            faults.append("has a transcript that is not kept as the contract says")
        for fault in faults:
            yield Finding("evidence", f"the evidence of {done.cell} {fault}.", f"ledger/log.jsonl:{number}")


def shape_faults(version: PlanVersion, cell: Cell, basis: str, violated: bool, evidence: CellEvidence) -> list[str]:
    phase = version.plan.phases[cell.phase]
    rows = version.pins.data[phase.probe].rows if phase.probe else 1
    columns, guards = version.plan.columns(phase), version.plan.guards(cell.condition)
    stopped_early = violated and phase.probe and evidence.answers is None
    faults = {
        "belongs to another cell": (evidence.cell, evidence.basis) != (cell, basis),
        "lacks some of its numbers": not stopped_early
        and (set(evidence.columns) != set(columns) or (evidence.answers is None) == bool(phase.probe)),
        "has numbers of the wrong count or range": any(
            name not in columns
            or len(values) != rows
            or min((value for value in values if value is not None), default=columns[name].high) < columns[name].low
            or max((value for value in values if value is not None), default=columns[name].low) > columns[name].high
            for name, values in evidence.columns.items()
        ),
        "does not say what its streams carried": (evidence.carried is None) == bool(phase.stream),
        "lacks its state": (evidence.state is None) == bool(phase.learn),
        "does not cover the obligations": list(evidence.obligations)
        != list(phase.obligations.obligations if phase.obligations else ()),
        "lacks a guard's check": set(evidence.checks) != set(guards),
        "hides a violation": violated != any(check.findings for check in evidence.checks.values()),
    }
    return [fault for fault, holds in faults.items() if holds]


class Recheck:
    """`exact` is for a record that this build of Troth wrote. Another build may count and word things otherwise."""

    def __init__(self, history: StudyHistory, read_transcript: ReadTranscript, exact: bool) -> None:
        self.history, self.plan = history, history.version.plan
        self.read_transcript = read_transcript
        self.exact = exact
        self.unreadable = 0
        self._lessons: dict[tuple[str, ...], Lessons] = {}

    def run(self, progress: StudyProgress) -> Iterator[Finding]:
        yield from self._openings()
        for task, done in progress.done.values():
            evidence, phase = self.history.evidence(done), self.plan.phases[done.cell.phase]
            readable = all(name in self.history.data for name in self.plan.open_data(phase.name))
            transcript = self.read_transcript(evidence.transcript) if readable else None
            if transcript is None:
                self.unreadable += 1
                continue
            if fault := next(self.cell(task, phase, evidence, transcript), None):
                yield Finding("recomputed", f"{done.cell}: {fault}", f"ledger/evidence/{done.evidence}")

    def _agree(self, recorded: Mapping[str, Check], computed: Mapping[str, Check]) -> Iterator[str]:
        for name, check in computed.items():
            if check.findings and not recorded[name].findings:
                yield f"the record says that {name} passed, but {check.findings[0].message}"
            elif self.exact and check != recorded[name]:
                yield f"the recorded result of {name} is not what its evidence gives."

    def _openings(self) -> Iterator[Finding]:
        version = self.history.version
        for number, opening in self.history.all(Opening).items():
            data = self.history.data.get(opening.data)
            if data is None or data.digest != opening.digest:
                continue
            faults: list[str] = []
            if number > version.number:
                computed = sealed_answers.check(
                    self.plan, opening.data, self.history.data, self.history.code(opening.code)
                )
                faults += self._agree({sealed_answers.NAME: opening.check}, {sealed_answers.NAME: computed})
            labels = labels_of(self.plan, opening.data, data)
            stored = self.history.opened_labels(opening)
            if self.history.labels(version, opening.data) == stored != labels and set(stored) == set(labels):
                faults.append(f"the recorded slices or clusters of {opening.data} are not those of its rows.")
            yield from (Finding("recomputed", fault, f"ledger/log.jsonl:{number}") for fault in faults)

    def cell(self, task: Task, phase: Phase, evidence: CellEvidence, transcript: Transcript) -> Iterator[str]:
        """The caller stops at the first fault, so each step can rely on those before."""
        if evidence.state:
            yield from self._state(evidence, evidence.state)
        try:
            if task.given_state(self.plan, self.history.fetch)[1] != evidence.intervention:
                yield "the recorded intervention is not the one that the contract makes on its state."
        except ValueError as error:
            yield f"its intervention cannot be made: {error}."
        if phase.obligations:
            from troth.phases.obligations.trials.cells import recheck_streams  # polars is slow to import

            yield from recheck_streams(phase.obligations, evidence, transcript.played, self.exact)
        if phase.probe:
            yield from self._answers(task, phase.probe, evidence, transcript)
        elif transcript.sent:
            yield "its transcript has prompts, which only a probe has."
        yield from self._agree(
            evidence.checks, check_cell(GuardContext(self.plan, evidence, transcript, self.history.data, task.state))
        )

    def _state(self, evidence: CellEvidence, state: StateObservation) -> Iterator[str]:
        phases = taught_phases(self.plan, evidence.cell)
        if phases not in self._lessons:
            self._lessons[phases] = Lessons(self.plan, phases, self.history.data, reader=None)
        try:
            tensors = read_tensors(self.history.fetch(state.file))
        except ValueError as error:
            yield f"its state cannot be read: {error}."
            return
        computed = self._lessons[phases].observe(tensors, state.file, state.torch_tensors)
        if computed.columns != evidence.columns or computed.model_copy(update={"traces": state.traces}) != state:
            yield "the recorded size of its state is not that of the state's file."
        if self.exact and computed.traces != tuple(trace for trace in state.traces if trace.form not in MODEL_FORMS):
            yield "the recorded raw traces are not those in the state's file."

    def _answers(self, task: Task, name: str, evidence: CellEvidence, transcript: Transcript) -> Iterator[str]:
        data, has_model = self.history.data[name], self.plan.contract.model is not None
        if transcript.ids != data.ids or len(transcript.sent) != len(data.rows) * has_model:
            yield f"its transcript does not cover the items of {data.file}."
        is_adapted = self.plan.has_adapter(task.cell.condition) and bool(task.state and task.state.digests)
        if any(sent.adapted != is_adapted for sent in transcript.sent):
            yield "its transcript is wrong about whether the model wore an adapter."
        if evidence.answers is None:
            return
        if len(transcript.answers) != len(data.rows) or answers_digest(transcript.answers, data) != evidence.answers:
            yield "its transcript does not hold the recorded answers."
        if choices := self.plan.phases[task.cell.phase].choices:
            yield from recheck_choices(choices, data, evidence, transcript)
        lesions = self.plan.phases[task.cell.phase].lesions
        covered = {name: len(answers) for name, answers in transcript.lesioned.items()}
        if covered != dict.fromkeys(lesions.columns if lesions else (), len(data.rows)):
            yield "its transcript does not hold the answers under each lesion."
        computed = {
            column: score_answers(*scoring)
            for column, scoring in scorings(self.plan, task, self.history.data, transcript).items()
            if not scoring.score.function
        }
        if has_model:
            computed["abstained"] = [float(sent.abstained) for sent in transcript.sent]
        for column, values in computed.items():
            if values != (recorded := evidence.columns[column]):
                at = next(index for index, value in enumerate(values) if value != recorded[index])
                yield f"{data.where(at)} has the {column} {recorded[at]} on record, but its answer gives {values[at]}."
