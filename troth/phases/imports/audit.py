"""What became of the runs that an import phase read, and whether they came in their turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from troth.auditors.history import PlanVersion, StudyHistory
from troth.auditors.phase import PhaseAuditor
from troth.auditors.progress import seeds_in_force
from troth.errors import Finding, counted, listed
from troth.phases.imports.matching import ImportSummary, RunMatcher
from troth.phases.imports.runs import ImportedRuns, seconds_of
from troth.phases.imports.spec import PlannedImport
from troth.records.entries import Amendment, FallingBack, Imported, Signoff
lazy from troth.auditors.progress import PlanWalker, Stage


class ImportAuditor(PhaseAuditor):
    @cached_property
    def settings(self) -> PlannedImport:
        return self.phase.read(PlannedImport)

    def made_entry(self, body: Imported) -> bool:
        return body.terms == self.settings.terms

    def readings(self, history: StudyHistory) -> dict[int, Imported]:
        """Those that were made on this plan's terms, by entry number."""
        return {number: body for number, body in history.all(Imported).items() if self.made_entry(body)}

    def summary(
        self, history: StudyHistory, version: PlanVersion, pending: tuple[float, ImportedRuns] | None = None
    ) -> ImportSummary:
        """`pending` is a reading that is not on record."""
        spec, recorded = self.settings.imports, self.readings(history)
        readings = [
            (_time(history, number), history.load(ImportedRuns, body.runs)) for number, body in recorded.items()
        ]
        ids: Sequence[str] | None = None
        if spec.data:  # an earlier plan's data may be gone, and then no run fits it
            held = history.data.get(spec.data)
            ids = held.ids if held and held.digest == version.pins.data[spec.data].digest else ()
        matcher = RunMatcher(self.plan, self.phase, spec, seeds_in_force(history, self.plan), ids, _time(history, 1))
        summary = matcher.summarise([*readings, *filter(None, [pending])])
        return replace(summary, evidence=tuple(body.runs for body in recorded.values()))

    def advance(self, walker: PlanWalker) -> Stage | None:
        summary = walker.progress.imports[self.phase.name] = self.summary(walker.history, walker.version)
        return "import" if summary.waits else None

    def deviations(self, history: StudyHistory) -> Iterator[Finding]:
        summary = self.summary(history, history.version)
        yield from summary.deviations
        for number, step in self._steps_before_runs(history).items():
            signed_at = _time(history, number)
            if early := [run.name for run in summary.counted.values() if (run.started or signed_at) < signed_at]:
                message = f"{counted(len(early), 'run')} began before {step}: {listed(early)}."
                yield Finding("early_run", message, self.phase.name)

    def _steps_before_runs(self, history: StudyHistory) -> dict[int, str]:
        """The PI's entries that a reader would take to have come before the phase's runs."""
        steps = {
            number: f"amendment {count}, so results could have been seen elsewhere"
            for count, (number, amendment) in enumerate(history.all(Amendment).items(), 1)
            if not amendment.results_seen
        }
        for earlier in (earlier for earlier in self.plan.before(self.phase.name) if earlier.waits_for == "signoff"):
            signed = [number for number, body in history.all(Signoff).items() if body.terms.phase == earlier.name]
            steps |= dict.fromkeys(signed[:1], f"the sign-off {earlier.name}")
        return steps

    def entries_out_of_turn(self, history: StudyHistory) -> Iterator[Finding]:
        """A referee stops reading once every cell has its run."""
        since = max([history.version.number, *history.all(FallingBack)])
        for number in (number for number in reversed(self.readings(history)) if number > since):
            before = self.summary(history.until(number - 1), history.version)
            if before.missing:  # and so it was at every earlier reading
                break
            if not before.waits:
                message = f"the source of {self.phase.name} was read again after every cell had its run."
                yield Finding("conduct", message, f"ledger/log.jsonl:{number}")
                break

    def not_recomputed(self, replayed: bool, relearned: bool) -> list[str]:
        return ["the imported numbers, which no replay can confirm"]


def _time(history: StudyHistory, number: int) -> float:
    return seconds_of(history.entries[number - 1].entry.time)
