"""What a PI is shown before a sign-off."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from troth.auditors.caveats import caveats, reused
from troth.auditors.conduct import second_signoff, unrecorded
from troth.auditors.progress import StudyProgress, observations, sealed_results
from troth.auditors.verdicts import deviations, guard_totals, seed_means
from troth.errors import Finding, counted, listed
from troth.records.entries import Opening, Signoff, Start
from troth.reports.text import number
from troth.study._shared.writable import WritableStudy
from troth.study.outcome import mean_scores


class Weaknesses(NamedTuple):
    deviations: list[Finding]
    caveats: list[Finding]

    def as_json(self) -> dict[str, Any]:
        return {name: list(map(asdict, findings)) for name, findings in self._asdict().items()}


def weaknesses(study: WritableStudy, signoff: Signoff) -> Weaknesses:
    """All that the report will say against the study once this is signed, as far as that is known."""
    history, strays = study.history, study.unrecorded_results()
    ahead = [second_signoff(history, signoff), unrecorded(strays) if strays else None, *signoff.overruled]
    uses = (reused(name, used, history.version.pins.data[name].rows) for name, used in signoff.reuse.items())
    return Weaknesses(
        list(dict.fromkeys([*filter(None, ahead), *deviations(history)])),
        list(
            {
                (found.code, found.where): found
                for found in (*caveats(history, signoff.terms.code), *uses, *signoff.caveats)
            }.values()
        ),
    )


def describe_terms(
    study: WritableStudy, progress: StudyProgress, signoff: Signoff, code: dict[str, bytes], found: Weaknesses
) -> Iterator[str]:
    history, version, terms = study.history, study.history.version, signoff.terms
    yield from (f"DEVIATION [{finding.code}] {finding}" for finding in found.deviations)
    yield from (f"Caveat [{finding.code}] {finding}" for finding in found.caveats)
    yield f'Sign-off "{terms.phase}" for study "{version.plan.name}" covers:'
    files = ", ".join(f"{path} ({counted(len(text.splitlines()), 'line')})" for path, text in code.items())
    yield f"  code {terms.code[:12]}: {files}"
    if (start := history.start_for(terms.code)) and start.packages and start.packages.subject:
        pins = sorted(start.packages.subject.items(), key=lambda item: bool(item[1].version))
        yield f"  installed packages: {listed((f'{name} {pin.version}'.strip() for name, pin in pins), 12)}"
    if frozen := [name for name in version.plan.conditions if version.plan.has_frozen_code(name)]:
        yield f"  your frozen code, for {listed(frozen)}"
    elif len(version.plan.conditions) > 1 and version.plan.has_cells:
        yield "  every condition, the baseline too, since none has `code: frozen`"
    starts = counted(len(history.all(Start)), "start")
    yield f"  {counted(len(terms.cells), 'finished cell')} with their states, from {starts}"
    yield from (f"  {name} = {number(value)}" for name, value in terms.calibrated.items())
    for table in seed_means(version.plan, observations(history, version, progress)):
        # What is printed may well be read by the agent.
        if table.column == "score" and not version.plan.sealed_sources(version.plan.phases[table.phase]):
            yield f"  scores in {table.phase}: {mean_scores(table)}"
    totals = guard_totals(version.plan, [history.evidence(done) for _, done in progress.done.values()])
    yield from (f"  {name} passed on {total.checked:,} {total.unit}" for name, total in totals.items() if total.checked)
    for name in terms.data:
        fate = (
            "is published at the end" if signoff.publish or version.plan.publishes(name) else "stays sealed afterwards"
        )
        yield f"It opens {name} ({counted(version.pins.data[name].rows, 'sealed row')}) to the runner. That {fate}."
    if seen := sealed_results(history):
        yield f"Sealed data has been scored already, in {counted(len(seen), 'cell')}. Other code on it is a deviation."
    elif any(opening.code != terms.code for opening in history.all(Opening).values()):
        yield "Sealed data was opened to earlier code. `troth status --key PI` shows any crash on it in full."
