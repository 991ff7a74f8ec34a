"""Try a sealed phase on open inputs, to see whether its answers depend on the phase's name or on the other inputs.

Only the subject's code runs. Each test changes one thing between two runs, and rules out chance before it objects.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from troth.auditors.comparison import mismatches
from troth.auditors.tasks import Task
from troth.auditors.violations import NOT_TESTED, OTHER_INPUTS, PHASE_NAME
from troth.errors import Finding, counted
from troth.records.canonical import as_text
from troth.records.entries import ProbeTest
from troth.records.plan import PhasePlan, Plan
from troth.runners.phase import runner_of
from troth.runners.referee import Referee
from troth.runners.workers.pool import CellError
from troth.runners.workers.preloading import has_unknown_imports
from troth.runners.workers.wire import Job
from troth.tables.dataset import DataSet
from troth.tables.source import Row

_ITEMS = 32
_COMPANIONS = 64
_CHANCE_ANSWERS = 4
_ROUNDING = 1e-3  # padding a batch with other inputs moves the last digits

_Replies = list[dict[str, Any]]


def run_probe_tests(referee: Referee, phase: PhasePlan, tasks: Sequence[Task], stand_in: DataSet) -> ProbeTest:
    """`tasks` are the phase's cells."""
    first_seed = tasks[0].cell.seed if tasks else None
    wanted = [task for task in tasks if task.cell.seed == first_seed or _names_phases(referee, phase, task)]
    tests = [_CellTest(referee, phase, task, stand_in, task.cell.seed == first_seed) for task in wanted]
    with ThreadPoolExecutor(referee.jobs) as threads:
        results = list(threads.map(_CellTest.findings, tests))
    first: dict[tuple[str, str], Finding] = {}  # one seed's finding says all that the others would
    for test, findings in zip(tests, results, strict=True):
        for finding in findings:
            first.setdefault((test.task.cell.condition, finding.code), finding)
    tested = dict.fromkeys(test.task.cell.condition for test in tests if test.ran)
    return ProbeTest(phase=phase.name, tested=tuple(tested), findings=tuple(first.values()))


def _names_phases(referee: Referee, phase: PhasePlan, task: Task) -> bool:
    sources = (source for path, source in referee.code_for(task.cell.condition).items() if path.endswith(".py"))
    return "{phase}" in as_text(phase.settings) or any(b"phase" in source for source in sources)


def _other_name(plan: Plan, phase: PhasePlan) -> str:
    """That of an open phase, which the code has to know."""
    others = [other for other in plan.phases.values() if other.has_cells and not plan.is_sealed(other)]
    alike = [other for other in others if other.method == phase.method]
    before = [other for other in alike if other in plan.before(phase.name)]
    return next((other.whole_name for other in reversed(before or alike or others)), "rehearsal")


class _CellTest:
    def __init__(self, referee: Referee, phase: PhasePlan, task: Task, stand_in: DataSet, is_first: bool) -> None:
        self.referee, self.phase, self.task, self.stand_in, self.is_first = referee, phase, task, stand_in, is_first
        self.runner = runner_of(referee.plan, phase.model_copy(update={"part": None}))
        self.rows = stand_in.rows[:: max(1, len(stand_in.rows) // _ITEMS)][:_ITEMS]
        self.is_independent = referee.plan.data[str(phase.data)].independent
        self.ran = False

    def findings(self) -> list[Finding]:
        plan, condition, found = self.referee.plan, self.task.cell.condition, list[Finding]()
        try:
            if self.is_first and (self.is_independent or not plan.has_frozen_code(condition)):
                found += self._other_inputs()
        except CellError:
            message = (
                "The code crashes on open inputs, so what its answers depend on was not tested. `troth try` shows how."
            )
            found.append(self._finding(OTHER_INPUTS if self.is_independent else NOT_TESTED, message))
        if _names_phases(self.referee, self.phase, self.task) or has_unknown_imports(self.referee.code_for(condition)):
            found += self._phase_name()
        return found

    def _phase_name(self) -> Iterator[Finding]:
        other = _other_name(self.referee.plan, self.phase)
        try:
            first, renamed = self._replies(self.rows), self._replies(self.rows, phase=other)
            differing = _differing(first, renamed) and _caused(first, renamed, self._replies(self.rows))
        except CellError:  # nothing was learned, and the run itself reports a crash that matters
            return
        if differing:
            message = (
                f"The code answers {len(differing)} of {counted(len(self.rows), 'open input')} differently when its "
                f'phase is called "{self.phase.whole_name}" and not "{other}".'
            )
            yield self._finding(PHASE_NAME, message)

    def _other_inputs(self) -> Iterator[Finding]:
        """The same inputs are given before and after many copies of one input, and then of another."""
        half, one = (len(self.rows) + 1) // 2, self.rows[0]
        unlike = (row for row in reversed(self.rows) if row.get("expected") != one.get("expected"))
        batches = [
            [*self.rows[:half], *[row] * _COMPANIONS, *self.rows[half:]] for row in (one, next(unlike, self.rows[-1]))
        ]

        def replies(batch: list[Row], seed: int | None = None) -> _Replies:
            given = self._replies(batch, seed=seed)
            return given[:half] + given[half + _COMPANIONS :]

        first, second = map(replies, batches)
        if not _differing(first, second):
            return
        again = replies(batches[0])
        if any(not field.startswith("number ") for _, field in _differing(first, again)):
            message = "The code gives other answers each time that it runs, so it could be run until it passes."
            yield self._finding("not_reproducible", f"{message} Seed it with `run.seed`.")
        if not (differing := _caused(first, second, again)):
            return
        # In code that samples, other inputs also move the draws. That changes no more answers than another seed does.
        reseeded = _caused(first, replies(batches[0], seed=(self.task.cell.seed + 1) % 2**64), again)
        if reseeded and len(differing) <= 2 * len(reseeded) + _CHANCE_ANSWERS:
            return
        message = (
            f"The code adapts to the inputs that it is given: {len(differing)} of "
            f"{counted(len(self.rows), 'answer')} to open inputs changed when only the other inputs did."
        )
        yield self._finding(OTHER_INPUTS, message)

    def _replies(self, rows: list[Row], phase: str | None = None, seed: int | None = None) -> _Replies:
        def altered(job: Job) -> Job:
            cell = job.cell._replace(phase=phase or job.cell.phase, seed=job.cell.seed if seed is None else seed)
            return job.model_copy(update={"cell": cell})

        numbered = [row | {"id": str(number)} for number, row in enumerate(rows)]
        data = _InOrder(**{name: getattr(self.stand_in, name) for name in DataSet.__dataclass_fields__})
        data = replace(data, rows=numbered, lines=list(range(1, len(rows) + 1)))
        replies = self.runner.replies(self.task, self.referee.with_stand_in(str(self.phase.data), data, altered))
        if len(replies) != len(rows):
            raise CellError(self.task.cell, "it did not return one result for each input.")
        self.ran = True
        return replies

    def _finding(self, code: str, message: str) -> Finding:
        return Finding(code, message, str(self.task.cell))


class _InOrder(DataSet):
    @property
    def secret_order(self) -> list[int]:
        return list(range(len(self.rows)))


def _differing(first: _Replies, second: _Replies) -> set[tuple[int, str]]:
    """Each item and field."""
    return {(int(at[0]), str(at[1])) for at, _, _ in mismatches(first, second, _ROUNDING)}


def _caused(first: _Replies, second: _Replies, first_again: _Replies) -> set[int]:
    """The items that differ, leaving out any field that differs by itself, as a timing or unseeded randomness does."""
    unsteady = {field for _, field in _differing(first, first_again)}
    return {item for item, field in _differing(first, second) if field not in unsteady}
