"""What weakens a result though it is no deviation. It is shown at the sign-off, by the audit, and atop the report."""

from collections.abc import Iterator

from troth.auditors.conduct import acceptable, unconfined, weak_confinements
from troth.auditors.history import StudyHistory
from troth.auditors.violations import PHASE_NAME, probe_tests, refused_by
from troth.errors import Finding, counted, listed
from troth.records.entries import Reuse, Signoff
from troth.records.plan import Plan


def caveats(history: StudyHistory, code: str) -> Iterator[Finding]:
    plan = history.version.plan
    for found in acceptable(history):
        if found.code in plan.accept:
            yield Finding(found.code, f"{found.message} The contract accepts this.", found.where)
    yield from (*_exposed(plan), *_seen_by_the_pi(history), *_local_packages(history, code))
    for test in probe_tests(history, code).values():
        if not refused_by(plan, test):
            yield from (finding for finding in test.findings if finding.code != PHASE_NAME)
    if (levels := weak_confinements(history)) and not any(level.can_leak for level in levels):
        yield unconfined(levels)
    for name, dependency in plan.depends_on.items():
        blocks = listed(dependency.blocks) if dependency.blocks else "Every verdict"
        message = f"{blocks} rests on {dependency.hypothesis} of the study {name} being {dependency.verdict}."
        yield Finding("rests_on", message, dependency.study)


def _seen_by_the_pi(history: StudyHistory) -> Iterator[Finding]:
    pins, signoffs = history.version.pins, history.all(Signoff).values()
    signed = [*(version.pins.caveats for version in history.versions), *(signoff.caveats for signoff in signoffs)]
    yield from dict.fromkeys(found for each in signed for found in each)
    reuse = pins.reuse | {name: used for signoff in signoffs for name, used in signoff.reuse.items()}
    yield from (reused(name, used, pins.data[name].rows) for name, used in reuse.items() if name in pins.data)


def _local_packages(history: StudyHistory, code: str) -> Iterator[Finding]:
    start = history.start_for(code)
    pins = start.packages.subject if start and start.packages else {}
    if local := [name for name, pin in pins.items() if pin.is_local]:
        message = "The code uses something that was installed by hand or from a folder. The record has only its digest."
        yield Finding("local_package", message, listed(local))


def _exposed(plan: Plan) -> Iterator[Finding]:
    """The data behind the final results, where the plan lets the agent see it or try it."""
    for name in dict.fromkeys(phase.scored_data for phase in plan.phases.values() if plan.is_final(phase)):
        if name is None:
            continue
        if not plan.data[name].sealed:
            yield Finding("not_sealed", "This data was never sealed, so the agent could read its answers.", name)
        elif plan.data[name].public:
            yield Finding("not_sealed", "The contract admits that this sealed data is public.", name)
        elif plan.opener(name) is None:
            message = "No sign-off comes before this data, so the runner could have tried other code on it in a copy."
            yield Finding("no_signoff", message, name)


def reused(name: str, used: Reuse, rows: int) -> Finding:
    message = (
        f"This is use {used.uses + 1} of the sealed data: {used.rows:,} of its {counted(rows, 'row')} had been opened "
        f"before, in {counted(used.uses, 'other run')}."
    )
    return Finding("reused", message, name)
