"""When a registered fallback to fewer seeds applies."""

from collections import defaultdict

from troth.auditors.history import StudyHistory
from troth.records.cells import EVERY_CONDITION
from troth.records.entries import CellDone, Crash, FallingBack, Start
from troth.records.quantities import SECOND


class FallbackTrigger:
    """For one start of the referee, which asks after each cell. So each entry is added up once."""

    def __init__(self, history: StudyHistory) -> None:
        self._history, self._read = history, 0
        self._seconds: dict[int, float] = defaultdict(float)
        self._longest = 0.0
        self._is_too_late = False

    def reason(self) -> str | None:
        """Why the fallback applies now, if it does. The audit asks again."""
        history, plan = self._history, self._history.version.plan
        fallback, start, last = plan.fallback, history.last(Start), history.entries[-1].entry.body
        if fallback is None or start is None or history.last(FallingBack):
            return None
        if isinstance(last, Crash) and fallback.if_crash and last.cell and last.cell.condition != EVERY_CONDITION:
            return None if last.cell.seed in fallback.seeds else self._because(f"{last.cell} crashed", fallback.seeds)
        if fallback.if_seed_exceeds is None:
            return None
        new, self._read = history.entries[self._read :], len(history.entries)
        for done in (item.entry.body for item in new if isinstance(item.entry.body, CellDone)):
            phase = plan.phases.get(done.cell.phase)
            if phase and done.code == start.code and phase.cells != "once":
                # Once a seed has a final result, dropping it would be choosing among results.
                self._is_too_late |= done.cell.seed not in fallback.seeds and plan.is_final(phase)
                self._seconds[done.cell.seed] += done.seconds
                self._longest = max(self._longest, self._seconds[done.cell.seed])
        limit = fallback.if_seed_exceeds / SECOND
        if self._is_too_late or self._longest <= limit:
            return None
        return self._because(f"a seed took over {limit:g} s", fallback.seeds)

    def _because(self, cause: str, seeds: tuple[int, ...]) -> str:
        return f"{cause}, so the seeds are {list(seeds)} and not {list(self._history.version.plan.seeds)}."
