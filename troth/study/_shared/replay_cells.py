"""Run a record's cells again, and find the outputs that differ."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from troth.auditors.comparison import mismatches
from troth.auditors.progress import StudyProgress
from troth.auditors.tasks import Task, task_for
from troth.errors import Finding, IntegrityError
from troth.ledger.private_keys import PrivateKey
from troth.records.cells import Cell
from troth.records.entries import CellDone, Platform, Start
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import Plan
from troth.runners.executors.base import CellResult
from troth.runners.phase import runner_of
from troth.runners.referee import Referee
from troth.study._shared.frozen import FrozenStudy
from troth.study.outcome import Progress

ROUNDING = 1e-3
"""How far other hardware moves a number, relative to its size."""
_ROUNDING_OF_LIKELIHOODS = {"bfloat16": 0.1, "float16": 0.02}

ColumnKey = tuple[str, str]
"""A phase, and one of its columns."""


class Difference(NamedTuple):
    item: str
    field: str
    recorded: Any
    replayed: Any

    def __str__(self) -> str:
        return f"{self.item} has the {self.field} {self.recorded!r:.80} on record, and {self.replayed!r:.80} here"


@dataclass(frozen=True)
class Gap:
    """Where the replay of one cell differs from the record."""

    cell: Cell
    differences: tuple[Difference, ...]
    is_elsewhere: bool
    """Whether it was recorded on another platform than this one, or on a GPU."""
    had_other_inputs: bool
    """Whether the replay gave it a relearned state that differs, or another date. That can explain any difference."""

    @property
    def count(self) -> int:
        return len({difference.item for difference in self.differences})


def without(gaps: Sequence[Gap], columns: Collection[ColumnKey]) -> list[Gap]:
    left = (
        replace(gap, differences=tuple(d for d in gap.differences if (gap.cell.phase, d.field) not in columns))
        for gap in gaps
    )
    return [gap for gap in left if gap.differences]


class CellReplay:
    def __init__(self, study: FrozenStudy, progress: StudyProgress, key: PrivateKey | None, say: Progress) -> None:
        self.study, self.history, self.progress, self.key, self.say = study, study.history, progress, key, say
        self.plan, pin = study.history.version.plan, study.history.version.pins.model
        self.dtype = (pin and pin.dtype) or "float32"
        self.runners = {name: runner_of(self.plan, phase) for name, phase in self.plan.phases.items()}
        self.recorded = {cell: self.history.evidence(done) for cell, (_, done) in progress.done.items()}
        self.results: dict[Cell, CellResult] = {}
        self.networked: list[Cell] = []
        self.outputs = 0
        self.was_confined = False
        self._relearned: dict[str, bytes] = {}

    def fetch(self, name: str) -> bytes:
        return self._relearned[name] if name in self._relearned else self.history.fetch(name)

    def run(self, referee: Referee, relearn: bool) -> list[Gap]:
        machine = referee.start()
        self.was_confined = machine.confinement.is_full
        for cell, evidence in self.recorded.items():
            referee.runners[cell.phase].check_state(evidence, referee)
        wanted = [cell for cell in self.recorded if relearn or not self.plan.phases[cell.phase].makes_state]
        self.networked = [cell for cell in wanted if "network" in self.plan.phases[cell.phase].allow]
        cells = [cell for cell in wanted if "network" not in self.plan.phases[cell.phase].allow]
        gaps: dict[Cell, Gap] = {}
        learned = dict(self.recorded)
        # Later phases start from the relearned states, so no recorded state stands behind the replay's figures.
        for _, group in groupby(cells, lambda cell: relearn and cell.phase):
            tasks = [self._task(cell, learned) for cell in group]
            with closing(referee.run(tasks)) as results:
                for result in results:
                    self.results[cell := result.task.cell] = result
                    self.say(f"[{len(self.results)}/{len(cells)}] replayed {cell}")
                    gaps[cell] = self._compare(result, machine.platform)
                    if (state := result.evidence.state) and state != self.recorded[cell].state:
                        self._relearned[state.file] = result.state or b""
                        learned[cell] = self.recorded[cell].adding(state=state)
        return [gaps[cell] for cell in cells if gaps[cell].differences]

    def _task(self, cell: Cell, learned: dict[Cell, CellEvidence]) -> Task:
        task = self.progress.done[cell][0]
        if not self._relearned:
            return task
        fresh = task_for(self.plan, cell, self.progress.seeds, learned, task.calibrated)
        return replace(task, learned=fresh.learned, donor=fresh.donor, control=fresh.control)

    def _compare(self, result: CellResult, here: Platform) -> Gap:
        cell = result.task.cell
        (task, done), evidence = self.progress.done[cell], self.recorded[cell]
        if bool(result.violations) != done.violated:
            what = result.violations[0].message if result.violations else "the recorded violation does not happen."
            raise IntegrityError(Finding("replay", f"a guard gives another result: {what}", str(cell)))
        state = self.history.fetch(evidence.state.file) if evidence.state else None
        transcript = self.study.transcript(evidence.transcript, self.key) or Transcript()
        recorded = self.runners[cell.phase].outputs(evidence, transcript, state)
        self.outputs += len(recorded)
        # Troth 0.1 pinned no date for a chat template, so the one that a replay gives it is a guess.
        other_date = has_unpinned_date(self.plan) and transcript.frame != result.transcript.frame
        return Gap(
            cell,
            tuple(self._differences(recorded, result)),
            is_elsewhere=self._platform_of(done) != here or "gpu" in self.plan.phases[cell.phase].allow,
            had_other_inputs=other_date or task.sources != result.task.sources,
        )

    def _differences(self, earlier: dict[str, dict[str, Any]], result: CellResult) -> Iterator[Difference]:
        runner = self.runners[result.task.cell.phase]
        fresh = runner.outputs(result.evidence, result.transcript, result.state)
        for (item, *field), old, new in mismatches(earlier, fresh, self.plan.replay.tolerance):
            name = str(field[0]) if field else "output"
            if name not in runner.coarse_outputs or any(mismatches(old, new, ROUNDING)):
                yield Difference(str(item), name, old, new)

    def repeat(self, referee: Referee, cells: Sequence[Cell]) -> Iterator[tuple[Cell, Difference]]:
        """Run these cells once more, and give where they differ from their first replay."""
        for again in list(referee.run([self.results[cell].task for cell in cells])):
            first = self.results[cell := again.task.cell]
            self.say(f"Replayed {cell} again, to see if it repeats")
            earlier = self.runners[cell.phase].outputs(first.evidence, first.transcript, first.state)
            yield from ((cell, difference) for difference in self._differences(earlier, again))

    def rounding(self, phase: str, field: str) -> float:
        is_likelihood = field in self.runners[phase].coarse_outputs
        return _ROUNDING_OF_LIKELIHOODS.get(self.dtype, ROUNDING) if is_likelihood else ROUNDING

    def _platform_of(self, done: CellDone) -> Platform:
        if done.machine:
            return done.machine.platform
        number = next(number for number, body in self.history.all(CellDone).items() if body is done)
        return [start for before, start in self.history.all(Start).items() if before < number][-1].platform


def has_unpinned_date(plan: Plan) -> bool:
    return bool(plan.model and plan.model.method == "transformers/1")
