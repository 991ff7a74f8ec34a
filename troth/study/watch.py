"""Guard a live system: pass its events and questions through, time its answers, and judge them as a log's."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from troth.errors import Exit, Finding, TrothError, UsageError, no_such
from troth.phases.obligations.monitor.monitor import Monitor
from troth.phases.obligations.monitor.rows import Cells, cells_of, table_of
from troth.phases.obligations.spec import ANSWER
from troth.study.monitor import outcome_of, read_contract
from troth.study.outcome import Outcome, PathArgument
from troth.systems.driving import System, timed_answer

_MOST_PENDING = 30_000
_LOG = "call"


class ObligationError(TrothError):
    """A watched system gave a wrong or late answer."""

    exit_code = Exit.VIOLATED


class Watch:
    """Stands in for `system`. A finding's place is the number of the call, counting both methods from 1.

    With `strict`, a wrong or late answer raises ObligationError instead of reaching the caller. A call that is
    malformed or out of order ends the judging: `outcome` raises UsageError, and so does a strict `answer`.
    """

    def __init__(
        self,
        system: System,
        contract: PathArgument,
        *,
        strict: bool = False,
        clock: Callable[[], int] = time.perf_counter_ns,
    ) -> None:
        self.system, self._strict, self._clock = system, strict, clock
        terms = read_contract(contract)
        self._name, self._fields = terms.name, terms.fields
        self._judge = Monitor(terms, _LOG)
        self._pending: list[Cells] = []
        self._refusal: UsageError | None = None

    def observe(self, event: Mapping[str, Any]) -> None:
        if event.get("event") == ANSWER:
            raise UsageError(Finding("event", f'"{ANSWER}" is not an event to observe. Call answer(obligation, t).'))
        self._record(event)  # first, since the system may change it
        self.system.observe(event)

    def answer(self, obligation: str, t: float) -> Any:
        if (track := self._judge.tracks.get(obligation)) is None:
            raise UsageError(Finding("event", no_such("obligation", obligation, self._judge.tracks)))
        failures = track.wrong + track.late
        value, latency = timed_answer(self.system, obligation, t, self._clock)
        self._record({"t": t, "event": ANSWER, "obligation": obligation, "value": value, "latency": latency})
        if self._strict:
            self._catch_up()
            if track.wrong + track.late > failures:
                listed: list[Finding] = [breach for breach in self._judge.breaches() if breach.line == self._judge.rows]
                where = f"{_LOG}:{self._judge.rows}"
                raise ObligationError(*listed or [Finding("violation", f"{obligation}: wrong or late again.", where)])
        return value

    def outcome(self) -> Outcome:
        """What `troth.monitor` would say of the calls so far."""
        self._catch_up()
        return outcome_of(self._judge, self._name)

    def _record(self, row: Mapping[str, Any]) -> None:
        if self._refusal is None:
            self._pending.append(cells_of(row, self._fields))
        if len(self._pending) >= _MOST_PENDING:
            with suppress(UsageError):  # the live system must still get its events
                self._catch_up()

    def _catch_up(self) -> None:
        if self._refusal is not None:
            raise self._refusal.with_traceback(None)
        first, rows, self._pending = self._judge.rows + 1, self._pending, []
        try:
            self._judge.feed(table_of(rows, range(first, first + len(rows)), self._fields, _LOG))
        except UsageError as refusal:
            self._refusal = refusal
            raise
