"""Account for every run of a source: counted, excluded by a registered rule, or rejected with a reason."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from troth.errors import Finding, counted, listed
from troth.phases.imports.runs import ImportedRun, ImportedRuns, spells
from troth.phases.imports.spec import Import
from troth.records.canonical import as_text
from troth.records.cells import Cell
from troth.records.plan import PhasePlan, Plan
from troth.records.results import TableKey

Fate = Literal["counted", "excluded", "rejected"]

_CLOCK_SKEW_SECONDS = 300
_MOST_LINES = 30


@dataclass
class MatchedRun:
    run: ImportedRun
    read_at: float
    cell: Cell | None = None
    fate: Fate = "counted"
    reason: str = ""
    is_set_aside: bool = False
    """Whether it bears on no cell, as a mere copy or by a rule under `exclude`."""
    since: Literal["", "changed", "vanished"] = ""
    """What became of it after it was first read."""

    @property
    def outcome(self) -> str:
        return f"{self.fate}{':' * (self.fate == 'rejected')} {self.reason}".rstrip(" .")

    def reject(self, reason: str) -> None:
        self.fate, self.reason = "rejected", reason


@dataclass
class ImportSummary:
    phase: str
    spec: Import
    cells: list[Cell]
    lines: list[MatchedRun]
    counted: dict[Cell, ImportedRun] = field(default_factory=dict)
    waits: list[str] = field(default_factory=list)
    """All that stands between these runs and a verdict."""
    missing: list[Cell] = field(default_factory=list)
    """The cells that have had no run which could count."""
    deviations: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """The params that some counted run did not log."""
    items: Sequence[str] | None = None
    evidence: tuple[str, ...] = ()
    """The files of the readings that are on record."""

    @property
    def tally(self) -> str:
        fates = Counter(line.fate for line in self.lines)
        parts = f"{fates['counted']:,} counted, {fates['excluded']:,} excluded, {fates['rejected']:,} rejected"
        return f"{self.phase} found {counted(len(self.lines), 'run')}: {parts}."

    def values(self, cell: Cell, column: str) -> list[float | None]:
        """In one order of the items for every cell."""
        run = self.counted[cell]
        if self.items is None or run.items is None:
            return run.numbers[column]
        by_item = dict(zip(run.items, run.numbers[column], strict=True))
        return [by_item[item] for item in self.items]

    def tables(self) -> Iterator[tuple[TableKey, list[list[float | None]]]]:
        """Seeds x items for each condition and number. While it waits for anything, there are none."""
        by_condition: dict[str, list[Cell]] = defaultdict(list)
        for cell in () if self.waits else self.cells:
            by_condition[cell.condition].append(cell)
        for condition, cells in by_condition.items():
            for column in self.spec.numbers:
                yield TableKey(self.phase, condition, column), [self.values(cell, column) for cell in cells]

    def notes(self) -> Iterator[str]:
        """As commands print them."""
        yield self.tally
        if not self.lines:
            yield "If runs have been made, `troth try` reads them. Spell `from`, `experiment` and `task` exactly."
        left_out = [line for line in self.lines if line.fate != "counted"]
        yield from (f"{line.run.name} is {line.outcome}." for line in left_out[:_MOST_LINES])
        if len(left_out) > _MOST_LINES:
            yield f"And {len(left_out) - _MOST_LINES:,} more, which --json lists."
        yield from self.waits

    def details(self) -> dict[str, Any]:
        runs = [
            {"run": line.run.name, "cell": line.cell and str(line.cell), "fate": line.fate, "reason": line.reason}
            for line in self.lines
        ]
        return {"runs": runs, "waits_for": self.waits}


@dataclass(frozen=True)
class RunMatcher:
    plan: Plan
    phase: PhasePlan
    spec: Import
    seeds: Sequence[int]
    ids: Sequence[str] | None
    """Of the data set that lists the items, where there is one."""
    frozen_at: float

    def summarise(self, readings: Sequence[tuple[float, ImportedRuns]]) -> ImportSummary:
        """`readings` are all that were made of the source, oldest first, each with its time."""
        cells = [Cell(self.phase.name, name, seed) for name in self._conditions for seed in self.seeds]
        summary = ImportSummary(self.phase.name, self.spec, cells, self._lines(readings))
        rivals = defaultdict(list)
        for line in summary.lines:
            if line.fate == "counted":
                rivals[line.cell].append(line)
        for cell in cells:
            self._choose(summary, cell, rivals[cell])
        summary.missing = [cell for cell in cells if not rivals[cell]]
        if summary.missing:
            summary.waits.insert(0, f"No run counts for {listed(summary.missing)}.")
        self._pair(summary)
        summary.deviations = self._deviations(summary)
        runs = summary.counted.items()
        summary.unchecked = sorted(
            {p for cell, run in runs for p in self.plan.conditions[cell.condition].params.keys() - run.fields.keys()}
        )
        return summary

    @property
    def _conditions(self) -> list[str]:
        return list(self.phase.conditions)

    def _lines(self, readings: Sequence[tuple[float, ImportedRuns]]) -> list[MatchedRun]:
        """A run that could count stays as it was first read, so that editing or removing it gains nothing."""
        lines: dict[str, MatchedRun] = {}
        for time, reading in readings:
            for run in reading.runs:
                old, new = lines.get(run.name), self._judge(MatchedRun(run, time))
                if old is None:
                    lines[run.name] = new
                elif old.run != run:
                    is_altered = old.run.status == "finished" and not _only_adds(old.run, run)
                    is_altered |= _is_disowned(old, new)
                    lines[run.name] = old if old.fate == "counted" else new
                    lines[run.name].since = "changed" if is_altered or old.fate == "counted" else old.since
            for name in lines.keys() - {run.name for run in reading.runs}:
                lines[name].since = "vanished"
        return list(lines.values())

    def _judge(self, line: MatchedRun) -> MatchedRun:
        run = line.run
        try:
            condition = self._condition(run)
            line.cell = Cell(self.phase.name, condition, self._seed(run))
            self._check(run, condition)
        except ValueError as reason:
            line.reject(run.fault if run.fault and not run.fields else str(reason))
        facts = {"name": run.name, "deleted": as_text(run.deleted)} | run.fields | {"status": run.status}
        facts["before_freeze"] = as_text(self._is_early(run))
        for name, rule in self.spec.exclude.items():
            wanted = {key: value if isinstance(value, list) else [value] for key, value in rule.items()}
            if all(key in facts and any(spells(facts[key], one) for one in wanted[key]) for key in wanted):
                line.fate, line.reason, line.is_set_aside = "excluded", f"by the rule {name}", True
                break
        return line

    def _is_early(self, run: ImportedRun) -> bool:
        return run.started is not None and run.started < self.frozen_at

    def _condition(self, run: ImportedRun) -> str:
        names = self._conditions
        params = {name: self.plan.conditions[name].params for name in names}
        if key := self.spec.condition:
            if key not in run.fields:
                raise ValueError(f'it has no "{key}", which names the condition')
            label = run.fields[key]
            fitting = [label] if label in names else [name for name in names if spells(label, name)]
            fitting = fitting or [name for name in self.plan.groups.get(label, ()) if not self._clash(run, name)]
            if len(fitting) != 1 or fitting[0] not in names:
                raise ValueError(f'its {key} "{label}" is not one condition of this phase')
            return fitting[0]
        shared = {key for key, value in params[names[0]].items() if all(params[n].get(key) == value for n in names)}
        fitting = [
            name
            for name in names
            if all(
                key in run.fields and spells(run.fields[key], params[name][key]) for key in params[name].keys() - shared
            )
        ]
        # A condition that adds a param to another's is the closer fit.
        fitting = [name for name in fitting if not any(params[name].keys() < params[n].keys() for n in fitting)]
        if len(fitting) != 1:
            keys = sorted({key for name in names for key in params[name]} - shared)
            logged = ", ".join(f"{key} {run.fields.get(key, 'not logged')}" for key in keys)
            raise ValueError(f"its params ({logged}) fit {' and '.join(fitting) or 'no condition'}")
        return fitting[0]

    def _clash(self, run: ImportedRun, condition: str) -> str | None:
        for key, value in self.plan.conditions[condition].params.items():
            if key in run.fields and not spells(run.fields[key], value):
                return f"its {key} is {run.fields[key]}, and {condition} has {as_text(value)}"
        return None

    def _seed(self, run: ImportedRun) -> int:
        if (logged := run.fields.get(self.spec.seed)) is None:
            if len(self.plan.seeds) == 1:
                return self.seeds[0]
            raise ValueError(f'it has no "{self.spec.seed}", which gives the seed')
        whole = re.fullmatch(r"([0-9]{1,20})([.,]0*)?", logged)
        if whole is None or int(whole[1]) not in self.seeds:
            raise ValueError(f"its seed {logged} is not in the plan")
        return int(whole[1])

    def _check(self, run: ImportedRun, condition: str) -> None:
        if run.status != "finished":
            raise ValueError("it failed" if run.status == "failed" else "it has not finished")
        if reason := self._clash(run, condition) or run.fault:
            raise ValueError(reason)
        if set(run.numbers) != set(self.spec.numbers) or (run.items is None) != (self.spec.items is None):
            raise ValueError("it lacks some of its numbers")
        if run.items is not None:
            self._check_items(run.items)
        for name, (low, high) in self.spec.ranges.items():
            for value in (value for value in run.numbers[name] if value is not None and not low <= value <= high):
                raise ValueError(f"its {name} {value:g} is outside the range {low:g} to {high:g}")

    def _check_items(self, items: list[str]) -> None:
        if repeated := [item for item, count in Counter(items).items() if count > 1]:
            advice = ". If these rows are several runs, `run` names the field that tells them apart"
            raise ValueError(f'it has the item "{repeated[0]}" twice' + advice * (self.spec.format == "table"))
        if len(items) != (count := self.spec.items if self.ids is None else len(self.ids)):
            raise ValueError(f"it has {counted(len(items), 'item')}, and the plan has {count}")
        if self.ids is not None and (strange := sorted(set(items) - set(self.ids))):
            raise ValueError(f'its item "{strange[0]}" is not in {self.spec.data}')

    def _choose(self, summary: ImportSummary, cell: Cell, lines: list[MatchedRun]) -> None:
        for line in lines[1:]:
            if line.run.model_copy(update={"name": lines[0].run.name}) == lines[0].run:
                line.reject(f"it is a copy of {lines[0].run.name}")
                line.is_set_aside = True
        lines = [line for line in lines if line.fate == "counted"]
        rule, starts = self.spec.duplicates, [line.run.started for line in lines if line.run.started is not None]
        if len(lines) > 1:
            start = (min if rule == "first" else max)(starts, default=0)
            if rule is None or len(starts) < len(lines) or starts.count(start) > 1:
                why = f"their start times do not say which is {rule}" if rule else "no rule chooses among them"
                for line in lines:
                    line.reject(f"it is one of {len(lines)} runs for its cell, and {why}")
                summary.waits.append(f"{cell} has {len(lines)} runs, and {why}. Only an amendment can settle that.")
                return
            for line in (line for line in lines if line.run.started != start):
                line.fate, line.reason = "excluded", f"by the rule duplicates: {rule}"
        summary.counted.update((cell, line.run) for line in lines if line.fate == "counted")

    def _pair(self, summary: ImportSummary) -> None:
        if self.spec.items is None or not summary.counted:
            return
        first, *others = summary.counted.values()
        summary.items = self.ids or sorted(first.items or ())
        for run in others:
            if (is_same := set(run.items or ()) == set(summary.items)) and run.content == first.content:
                continue
            how = "other questions or answers under the same ids" if is_same else "other items"
            summary.waits.append(f"{run.name} has {how} than {first.name}, so they cannot be paired.")

    def _deviations(self, summary: ImportSummary) -> list[Finding]:
        planned = [line for line in summary.lines if line.cell and not line.is_set_aside]
        used = [line for line in planned if line.fate == "counted"]
        kinds = {
            ("early_run", "began before the freeze"): [line for line in planned if self._is_early(line.run)],
            ("untimed_run", "cannot be shown to follow the freeze, for want of a start time"): [
                line for line in used if line.run.started is None
            ],
            ("untimed_run", "claimed a start time later than the import, so the clock or time zone is wrong"): [
                line for line in used if (line.run.started or 0) > line.read_at + _CLOCK_SKEW_SECONDS
            ],
            ("replaced_run", "gave numbers and got rejected, where another run counts in the same cell"): [
                line
                for line in planned
                if line.fate == "rejected" and any(line.run.numbers.values()) and line.cell in summary.counted
            ],
            ("changed_run", "changed after being read"): [line for line in summary.lines if line.since == "changed"],
            ("vanished_run", "left the source after being read"): [
                line for line in summary.lines if line.since == "vanished" and not _had_only_begun(line.run)
            ],
        }
        return [
            Finding(
                code, f"{counted(len(lines), 'run')} {what}: {listed(each.run.name for each in lines)}.", summary.phase
            )
            for (code, what), lines in kinds.items()
            if lines
        ]


def _had_only_begun(run: ImportedRun) -> bool:
    """A log that is still being written may go by another name once it is whole."""
    return run.status == "unfinished" and not any(run.numbers.values())


def _is_disowned(old: MatchedRun, new: MatchedRun) -> bool:
    """Whether a run that had shown numbers for a cell has since lost them, or been labelled out of that cell."""
    if not (old.cell and any(old.run.numbers.values())) or old.is_set_aside or (new.run.fault and not new.run.fields):
        return False  # the last is a log that was read while it was being rewritten
    before, after = (({**entry.run.fields, "status": ""}, entry.run.deleted) for entry in (old, new))
    is_out = new.is_set_aside or new.cell != old.cell
    return (is_out and before != after) or (new.run.items is None and not new.run.numbers)


def _only_adds(old: ImportedRun, new: ImportedRun) -> bool:
    """Whether a run was only completed, as when a table gains the rest of its rows."""

    def facts(run: ImportedRun) -> set[object]:
        values = (
            (name, *pair)
            for name, column in run.numbers.items()
            for pair in zip(run.items or [""], column, strict=False)
        )
        return {*values, *run.fields.items(), run.status, run.deleted}

    return facts(old) <= facts(new) and old.started in (None, new.started)
