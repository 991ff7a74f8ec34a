"""Judge a log against every obligation of a contract. The verdicts do not depend on how the log is chunked."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from troth.errors import Finding, counted, no_such
from troth.phases.obligations.monitor.batch import Batch, Numerals
from troth.phases.obligations.monitor.diagnosis import likeliest_causes
from troth.phases.obligations.monitor.lookalikes import NO_EVENT, Lookalikes
from troth.phases.obligations.monitor.rows import MOST_FAULTS, ZONELESS, refuse
from troth.phases.obligations.monitor.track import Track
from troth.phases.obligations.spec import ObligationTerms
from troth.phases.obligations.wording import label
from troth.records.quantities import SECOND, time_text


@dataclass(frozen=True)
class Breach(Finding):
    """A finding about one obligation. `t` is in seconds, and None where no answer is at fault."""

    obligation: str = ""
    t: float | None = None
    line: int | None = None


class Monitor:
    def __init__(
        self, contract: ObligationTerms, log: str = "log", only: str | None = None, numerals: Numerals | None = None
    ) -> None:
        """With no `numerals`, the log's format decides."""
        self.log, self._numerals = log, numerals
        self.tracks = {name: Track(contract, name) for name in contract.obligations if only in (None, name)}
        self.rows = 0
        self._lookalikes = Lookalikes(contract)
        self._last = (np.iinfo(np.int64).min, 0)  # t and line
        self._first_lines: dict[bool, int] = {}  # by whether the time lacks a zone

    def feed(self, table: pl.DataFrame) -> None:
        """Judge the next rows, typed by `troth.phases.obligations.monitor.rows`. A malformed batch changes nothing."""
        if table.is_empty():
            return
        batch = Batch(table, self._numerals)
        first_lines = self._first_lines_by_zone(batch)
        refuse(self.log, self._faults(batch))
        for track in self.tracks.values():
            track.feed(batch)
        refuse(self.log, (doubt for track in self.tracks.values() for doubt in track.doubts))
        self._first_lines = first_lines
        self.rows += table.height
        self._last = int(batch.t[-1]), int(batch.lines[-1])

    def _first_lines_by_zone(self, batch: Batch) -> dict[bool, int]:
        """A time with no zone cannot be placed among times that have one."""
        zoneless = batch.table[ZONELESS].to_numpy() if ZONELESS in batch.table.columns else np.array([False])
        kinds, rows = np.unique(zoneless, return_index=True)
        lines = dict(zip(kinds.tolist(), batch.lines[rows].tolist(), strict=True)) | self._first_lines
        if len(lines) > 1:
            message = (
                f"the time on line {lines[True]} states no zone, and the one on line {lines[False]} does, or is in "
                "seconds. Give every time its zone, as in 2026-01-31T08:00:00+01:00."
            )
            refuse(self.log, [(max(lines.values()), message)])
        return lines

    def _faults(self, batch: Batch) -> Iterator[tuple[int, str]]:
        before = np.append(self._last[0], batch.t[:-1])
        for row in np.flatnonzero(batch.t < before)[:MOST_FAULTS].tolist():
            gap, previous = int(before[row]) - int(batch.t[row]), batch.lines[row - 1] if row else self._last[1]
            yield int(batch.lines[row]), f"out of order: {time_text(gap)} before line {previous}. Sort the log by t."
        for row in batch.table["event"].is_null().arg_true()[:MOST_FAULTS]:
            yield int(batch.lines[row]), NO_EVENT
        for index in (~batch.asked.is_in(list(self.tracks)).fill_null(False)).arg_true()[:MOST_FAULTS]:
            name = batch.asked[index]
            message = no_such("obligation", name, self.tracks) if name else "this answer names no `obligation`. Add it."
            yield int(batch.lines[batch.answers[index]]), message
        yield from self._lookalikes.faults(batch)
        for track in self.tracks.values():
            yield from track.faults(batch)

    def _breach(self, track: Track, code: str, message: str, line: int, t: int) -> Breach:
        return Breach(code, f"{track.name}: {message}", f"{self.log}:{line}", track.name, t / SECOND, line)

    def breaches(self) -> list[Breach]:
        """The wrong and the late answers so far, by line."""
        found = []
        for track in self.tracks.values():
            causes = likeliest_causes(track.wrong_answers, any_right=track.wrong < track.checked)
            for answer, cause in zip(track.wrong_answers, causes, strict=True):
                message = f"answered {answer.given}, but the right answer is {answer.expected}. {cause.why}"
                found.append(self._breach(track, cause.code, message, answer.line, answer.t))
            for line, t, latency in track.late_answers:
                message = f"answered in {time_text(latency)}, and was due in {time_text(track.obligation.latency)}."
                found.append(self._breach(track, "latency", message, line, t))
        return sorted(found, key=lambda breach: breach.line or 0)

    def unchecked(self, allow_untimed: bool = False) -> Iterator[Breach]:
        """What the log gave no way to check, which is never a pass."""
        for name, track in self.tracks.items():
            if not track.checked:
                message = f"{name}: never answered, so nothing was checked. Log an answer, or drop the obligation."
                yield Breach("unanswered", message, self.log, name)
            elif track.missing and not track.admitted:
                message = f"{name}: none of its updates has a value, so nothing was checked. Log each as `value`."
                yield Breach("valueless", message, self.log, name)
            if track.first_untimed and not allow_untimed:
                message = (
                    f"no latency on {counted(track.untimed, 'answer')}, of which this is the first, so the deadline was"
                    " not checked. Log `latency` in seconds, or use --allow-untimed."
                )
                yield self._breach(track, "untimed", message, *track.first_untimed)

    def notes(self) -> Iterator[str]:
        for name, track in self.tracks.items():
            if track.checked and not (track.admitted or track.missing):
                yield f"{name}: the log has no {label(track.obligation.update)}, so only empty answers were checked."
            if track.missing:
                yield f"{name}: {counted(track.missing, 'update')} had no value, and counted as missing."
            if track.untimed:
                yield f"{name}: the deadline was checked on {track.checked - track.untimed:,} of {track.checked:,}."
            for count, listed, kind in (
                (track.wrong, track.wrong_answers, "wrong"),
                (track.late, track.late_answers, "late"),
            ):
                if count > len(listed):
                    yield f"{name}: {count:,} answers were {kind}. The findings hold the first {len(listed):,}."
