"""Choose the sealed phases that can be tried on open inputs now, and try them."""

from collections.abc import Iterable, Iterator

from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress
from troth.auditors.tasks import task_for
from troth.auditors.violations import probe_tests
from troth.records.entries import ProbeTest
from troth.records.plan import PhasePlan
from troth.runners.probe_tests import run_probe_tests
from troth.runners.referee import Referee
from troth.study._shared.stand_ins import stand_in_for


def new_probe_tests(
    referee: Referee, history: StudyHistory, progress: StudyProgress, phases: Iterable[PhasePlan]
) -> Iterator[ProbeTest]:
    """For those of `phases` that score sealed data, have their states, and have no test under this plan and code."""
    plan = history.version.plan
    done = {
        test.phase for number, test in probe_tests(history, progress.code).items() if number > history.version.number
    }
    makers = (cell for cell in progress.done if plan.phases[cell.phase].makes_state)
    learned = {cell: history.evidence(progress.done[cell][1]) for cell in makers}
    for phase in phases if plan.tests_probes else ():
        if phase.name in done or not (phase.scores_answers and plan.is_sealed(phase) and phase in plan.written_phases):
            continue
        needed = (earlier for earlier in plan.before(phase.name) if earlier.makes_state or earlier.calibrates)
        if not all(
            set(plan.cells(earlier, progress.seeds)) <= set(learned)
            and set(earlier.calibrates) <= set(progress.calibrated)
            for earlier in needed
        ):
            continue
        if stand_in := stand_in_for(plan, str(phase.data), history.data):
            cells = plan.cells(phase, progress.seeds)
            tasks = [task_for(plan, cell, progress.seeds, learned, progress.calibrated) for cell in cells]
            yield run_probe_tests(referee, phase, tasks, stand_in[1])
