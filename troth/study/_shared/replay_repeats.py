"""Find which outputs a record cannot be held to: timings, peak memory, and what is random."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from troth.records.cells import Cell
from troth.runners.referee import Referee
from troth.study._shared.replay_cells import CellReplay, ColumnKey, Difference, Gap

_ROUNDS = 3
_CELLS_OF_A_PHASE = 4
# A number that wobbles in its last digits must not excuse a recorded value that is far away.
_MOST_TIMES_THE_SPREAD = 100
# A rounded timing can agree on every replay. So for each gauge: what its readings are called, and code that reads it.
_GAUGES = (
    (
        r"s|ms|us|ns|secs?|\w*seconds?|millis|minutes?|hours?|\w*times?|timing|latency|duration|elapsed|wall"
        r"|throughput|speed|[tqf]ps",
        r"\b(?:import|from) [\w, ]*\b(?:time|timeit|datetime)\b|\b(?:time|datetime)\.\w|\bos\.times\b|elapsed_time"
        r"|getrusage|\bdate\W{1,4}[-+]|\$\W{0,2}(?:SECONDS|EPOCH)|/bin/time|TIMEFORMAT",
    ),
    (
        r"mem|memory|ram|vram|\w*rss|peak|[kmg]i?b",
        r"\b(?:getrusage|tracemalloc|psutil|memory_(?:allocated|reserved|stats)|max_memory_\w+|nvidia-smi)\b"
        r"|/proc/|/bin/time",
    ),
)


@dataclass
class Repeatability:
    unrepeatable: set[ColumnKey] = field(default_factory=set)
    """Declared numbers that are not expected to repeat."""
    doubtful: set[ColumnKey] = field(default_factory=set)
    """Declared numbers that may be forged, or may be timings."""


def declared_columns(replay: CellReplay) -> set[ColumnKey]:
    phases = replay.plan.phases.items()
    return {
        (name, column) for name, phase in phases for column, kind in phase.columns.items() if kind.grade == "declared"
    }


def repeatability(replay: CellReplay, referee: Referee, gaps: Sequence[Gap]) -> Repeatability:
    """Sort the declared numbers that differ from the record. The record is held to those in neither set."""
    declared = declared_columns(replay)
    distances: dict[ColumnKey, float] = defaultdict(float)
    cells: dict[ColumnKey, list[Cell]] = defaultdict(list)
    for gap in gaps:
        for difference in gap.differences:
            if (key := (gap.cell.phase, difference.field)) in declared:
                distances[key] = max(distances[key], _distance(difference))
                cells[key].append(gap.cell)
    found = Repeatability()
    for phase in dict.fromkeys(phase for phase, _ in cells):
        source = _source(replay, referee, phase)
        gauges = [names for names, code in _GAUGES if re.search(code, source)]
        readings = {key for key in declared if key[0] == phase and any(_is_named(key[1], names) for names in gauges)}
        unsettled = {key for key in cells if key[0] == phase} - readings
        spreads: dict[ColumnKey, float] = defaultdict(float)
        for _ in range(_ROUNDS):
            for _, difference in replay.repeat(referee, _some([cell for key in unsettled for cell in cells[key]])):
                spreads[phase, difference.field] = max(spreads[phase, difference.field], _distance(difference))
            readings |= {key for key in unsettled if 0 < distances[key] <= _MOST_TIMES_THE_SPREAD * spreads.get(key, 0)}
            unsettled -= readings
        found.unrepeatable |= readings & cells.keys()
        is_unexplained = gauges and not readings and not spreads  # the code reads a gauge, and no number shows it
        found.doubtful |= {
            key
            for key in unsettled
            if is_unexplained or key in spreads or any(_is_named(key[1], names) for names, _ in _GAUGES)
        }
    return found


def random_cells(replay: CellReplay, referee: Referee, gaps: Sequence[Gap]) -> Iterator[Cell]:
    """For each phase whose answers or states differ between replays, a cell that shows it."""
    declared = declared_columns(replay)
    for phase in dict.fromkeys(gap.cell.phase for gap in gaps):
        cells = _some([gap.cell for gap in gaps if gap.cell.phase == phase])
        repeats = (pair for _ in range(_ROUNDS) for pair in replay.repeat(referee, cells))
        if cell := next((cell for cell, difference in repeats if (phase, difference.field) not in declared), None):
            yield cell


def _some(cells: Sequence[Cell]) -> list[Cell]:
    return sorted(set(cells))[:_CELLS_OF_A_PHASE]


def _distance(difference: Difference) -> float:
    old, new = difference.recorded, difference.replayed
    return abs(old - new) if isinstance(old, float) and isinstance(new, float) else float("inf")


def _is_named(name: str, words: str) -> bool:
    return any(re.fullmatch(words, word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name))


def _source(replay: CellReplay, referee: Referee, phase: str) -> str:
    command = replay.plan.phases[phase].settings.get("command")
    return "\n".join([str(command), *(code.decode(errors="replace") for code in referee.inputs.code.values())])
