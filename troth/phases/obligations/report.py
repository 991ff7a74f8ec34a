"""The parts of a report that belong to a system tested on streams."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from troth.auditors.progress import StudyProgress
from troth.errors import Finding, UsageError, counted
from troth.phases.obligations.evidence import Counterexample, ObligationResult, Tally, recorded_results
from troth.phases.obligations.spec import PlannedObligations
from troth.records.quantities import time_text
from troth.records.verdict import VerdictRecord
from troth.reports.blocks import Block, Code, Inline, Numeral, Paragraph, Subheading, Table, Tick
from troth.reports.curve_charts import CurveChart, Line
from troth.reports.phase import PhaseReporter
from troth.reports.text import number
from troth.tables.dataset import DataSet

_ATTACKS = {
    "delay": "a question after a growing delay, with distractors",
    "order": "the same items in other orders",
    "update": "updates that must be refused",
    "reset": "boundaries that must, and must not, clear it",
    "early": "the decisive update, and then filler",
    "middle": "the decisive update amid the same filler",
    "late": "the decisive update after the same filler",
    "steady": "one process at the described rate",
    "faster": "that process at 10 times the rate",
    "slower": "that process at a quarter of the rate",
    "gaps": "that process with jitter, lost samples and silences",
    "deadline": "a question after the longest history",
}
_ROWS_AT_EACH_END = 8
_LONGEST_ROW = 300


class ObligationsReporter(PhaseReporter):
    judged = ("obligation", "obligations")

    def under_verdict(self, name: str, record: VerdictRecord) -> Iterable[Block]:
        result = recorded_results(record).get(name)
        return _evidence_for(name, result, is_model=self.plan.model is not None) if result else ()

    def seed_tables(self, record: VerdictRecord) -> list[Block]:
        counts = [
            [t.column, t.grade, *(Numeral(number(x)) for row in t.rows.values() for x in row)] for t in record.tables
        ]
        return [Table(["Answers", "Grade", *(f"Seed {seed}" for seed in record.seeds)], counts)]

    def limits_of_proof(self, progress: StudyProgress) -> list[str]:
        return _limits(self.phase.read(PlannedObligations).longest, is_model=self.plan.model is not None)

    def items(self, progress: StudyProgress, data: Mapping[str, DataSet]) -> Iterable[dict[str, Any]]:
        raise UsageError(Finding("no_items", "this study has streams, and no items. Read its report.", self.plan.name))

    def terms(self) -> dict[str, Any]:
        """The claims give the obligations in words."""
        terms = self.phase.read(PlannedObligations)
        events = {
            name: event.model_dump(mode="json", exclude={"rate"}) | {"every": event.period and time_text(event.period)}
            for name, event in terms.events.items()
        }
        return {"events": events, "streams": terms.streams.written_out()}


def _evidence_for(name: str, tested: ObligationResult, is_model: bool) -> Iterator[Block]:
    for each in tested.counterexamples:
        yield from _counterexample(name, each)
    yield Subheading("Attacks")
    header = ["Answers", "Wrong (measured)", f"Late ({'measured' if is_model else 'observed'})"]
    rows = [[attack, _ATTACKS.get(attack, ""), *_counts(tally)] for attack, tally in tested.by_attack.items()]
    yield Table(["Attack", "Streams", *header], rows)
    if delays := dict(sorted(tested.by_delay.items())):
        yield Subheading("Fidelity against delay")
        yield _delay_chart(delays)
        shares = [Numeral(f"{tally.checked - tally.wrong}/{tally.checked}") for tally in delays.values()]
        yield Table(["Delay", *_delay_labels(delays)], [["Right", *shares]])


def _counts(tally: Tally) -> list[Inline]:
    return [Numeral(f"{count:,}") for count in (tally.checked, tally.wrong, tally.late)]


def _delay_labels(delays: Mapping[int, Tally]) -> list[str]:
    """The delay just inside the window would round to its edge."""
    rounded = [f"{float(amount):,.4g} {unit}" for amount, unit in (time_text(delay).split() for delay in delays)]
    return [f"<{text}" if text in rounded[index + 1 :] else text for index, text in enumerate(rounded)]


def _delay_chart(delays: Mapping[int, Tally]) -> CurveChart:
    places = [round(100 * (index + 0.5) / len(delays), 2) for index in range(len(delays))]
    depths = [round(100 * tally.wrong / max(tally.checked, 1), 2) for tally in delays.values()]
    return CurveChart(
        title="Right answers, by the time from the first update to the question (not to scale)",
        conditions=[],
        lines=[Line(0, " ".join(f"{x:g},{y:g}" for x, y in zip(places, depths, strict=True)))],
        across=[Tick(place, label) for place, label in zip(places, _delay_labels(delays), strict=True)],
        down=[Tick(100 - share, f"{share}%") for share in (0, 50, 100)],
    )


def _counterexample(name: str, found: Counterexample) -> Iterator[Block]:
    lines = found.log.splitlines()
    yield Subheading(f"The smallest stream found that breaks {found.field}: {counted(len(lines), 'row')}")
    rows = [_row(number, line) for number, line in enumerate(lines, 1)]
    if (hidden := len(rows) - 2 * _ROWS_AT_EACH_END) > 1:
        rows[_ROWS_AT_EACH_END:-_ROWS_AT_EACH_END] = [["", "", "…", f"{hidden:,} more rows"]]
    yield Table(["Line", "t (s)", "Event", "Fields"], rows)
    yield Paragraph(f"At line {found.line:,}, {found.message}")
    command = Code(f"troth monitor contract.yaml {found.path(name)}")
    yield Paragraph([f"It was cut from the attack “{found.attack}”. To judge it again: ", command])


def _row(number: int, line: str) -> list[Inline]:
    row = json.loads(line)
    t, event = row.pop("t"), row.pop("event")
    fields = ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in row.items())
    shown = fields if len(fields) <= _LONGEST_ROW else fields[:_LONGEST_ROW] + "…"
    return [Numeral(f"{number:,}"), Numeral(str(t)), event, Code(shown) if shown else ""]


def _limits(longest: int, is_model: bool) -> list[str]:
    limits = [
        "That an obligation holds on other streams. These follow from the contract and its seeds, which the system's "
        f"author could read, and have about {longest:,} updates at most.",
        "That a latency holds on another machine, or every time. An answer counts as late only if it is late in each "
        "of three plays, and a replay compares answers and not latencies.",
    ]
    in_process = (
        "That the latencies are true. They were observed inside the subject's process, where code can bend the clock. "
        "That process is sent no right answer, but holds whole streams, so code that searches it could read ahead or "
        "look back. Time and memory spent in observe are not judged."
    )
    return limits if is_model else [*limits, in_process]
