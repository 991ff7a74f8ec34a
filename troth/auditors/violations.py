"""The violations on record: those that end a study for good, and those that other code can mend."""

from collections.abc import Iterator

from troth.auditors.history import StudyHistory
from troth.errors import Finding
from troth.records.entries import CellDone, Opening, ProbeTest, Signoff
from troth.records.plan import Plan

NOT_TESTED = "not_tested"
OTHER_INPUTS = "other_inputs"
PHASE_NAME = "phase_name"


def final_violations(history: StudyHistory) -> list[Finding]:
    """No later code or amendment takes one of these back."""
    openings = history.all(Opening).values()
    found = [finding for opening in openings for finding in violations_at(history, opening)]
    return [
        *found,
        *(finding for done in broken_cells(history, final=True) for finding in violations_in(history, done)),
    ]


def mendable_violations(history: StudyHistory) -> list[Finding]:
    found = [finding for done in broken_cells(history, final=False) for finding in violations_in(history, done)]
    for number, test in history.all(ProbeTest).items():
        found += refused_by(history.version_at(number).plan, test)
    return found


def broken_cells(history: StudyHistory, *, final: bool) -> Iterator[CellDone]:
    """A violation is final if it is on sealed data, or comes after any was scored."""
    if not any(done.violated for done in history.all(CellDone).values()):
        return
    was_scored = False
    for _, version, done in history.cells_with_plans():
        plan, phase = version.plan, version.plan.phases[done.cell.phase]
        is_final = plan.open_violations == "final" or was_scored or bool(plan.sealed_sources(phase))
        was_scored |= plan.is_sealed(phase) and phase.scores_answers
        if done.violated and is_final == final:
            yield done


def violations_in(history: StudyHistory, done: CellDone) -> list[Finding]:
    if evidence := history.readable_evidence(done):
        return evidence.violations
    return [Finding("sealed_violation", "a guard was broken. `troth run` writes the report.", str(done.cell))]


def violations_at(history: StudyHistory, opening: Opening) -> list[Finding]:
    """What the search of the code found, unless the PI overruled it."""
    signoffs = (signoff for signoff in history.all(Signoff).values() if signoff.terms.code == opening.code)
    overruled = {finding for signoff in signoffs for finding in signoff.overruled}
    return [finding for finding in opening.check.findings if finding not in overruled]


def refused_by(plan: Plan, test: ProbeTest) -> list[Finding]:
    """The findings of a probe test that break the contract."""
    phase = plan.phases.get(test.phase)
    is_independent = phase is not None and phase.data is not None and plan.data[phase.data].independent
    return [finding for finding in test.findings if is_independent and finding.code == OTHER_INPUTS]


def probe_tests(history: StudyHistory, code: str) -> dict[int, ProbeTest]:
    """The latest test of each phase with this code, by entry number."""
    program, latest = history.program(code), {}
    for number, test in history.all(ProbeTest).items():
        if (start := history.start_before(number)) and start.program == program:
            latest[test.phase] = number, test
    return dict(latest.values())
