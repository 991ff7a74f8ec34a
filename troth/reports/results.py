"""The sections of a report that say what came out."""

from collections.abc import Iterator, Mapping

from troth.contracts.obligations.evidence import MET, VIOLATED
from troth.contracts.plan import AS_TAUGHT, SCORE, Plan
from troth.contracts.results import BLOCKED, INVALID, MetricResult, RuleResult
from troth.contracts.verdict import SeedTable, VerdictRecord
from troth.errors import counted
from troth.reports.blocks import (
    Block,
    Bullets,
    Code,
    Figure,
    Folded,
    Inline,
    Paragraph,
    Stacked,
    Subheading,
    Table,
    Tone,
    Verdict,
)
from troth.reports.charts import interval_chart
from troth.reports.obligations import evidence_for
from troth.reports.text import number

_TONES: dict[str, Tone] = {"ACCEPT": "accept", "REFUTE": "refute", INVALID: "broken", BLOCKED: "broken"}
_TONES |= {MET: "accept", VIOLATED: "broken"}
_MOST_OPEN_CHARTS = 6
_HOLDS = {True: "holds", False: "does not hold", None: "unknown"}


def verdicts(record: VerdictRecord, plan: Plan) -> Iterator[Block]:
    for name, result in record.hypotheses.items():
        blocks: list[Block] = []
        if not (result.rules and result.rules[-1].holds and result.rules[-1].label == result.verdict):
            blocks.append(Paragraph(_with_code(result.reason)))  # otherwise the table says just this
        if result.rules:
            blocks.append(Table(["Rule", "Condition", "Numbers", "Result"], [_rule(rule) for rule in result.rules]))
        blocks += [
            Paragraph(f"Under the plan before amendment {earlier.before_amendment}: {earlier.verdicts[name]}.")
            for earlier in record.earlier
            if name in earlier.verdicts
        ]
        if tested := record.obligations.get(name):
            blocks += evidence_for(name, tested, is_model=plan.contract.model is not None)
        yield Verdict(name, result.verdict, _TONES.get(result.verdict, "neutral"), result.claim, blocks)
    for earlier in record.earlier:
        for name in (name for name in earlier.verdicts if name not in record.hypotheses):
            yield Paragraph(f"{name} was amended away. Its verdict before that: {earlier.verdicts[name]}.")
    yield from (Paragraph(f"Registered conclusion: {sentence}") for sentence in record.conclusions)
    if record.notes:
        yield Bullets(record.notes)


def _with_code(sentence: str) -> list[str]:
    return [Code(part) if index % 2 else part for index, part in enumerate(sentence.split("`"))]


def _rule(rule: RuleResult) -> list[Inline]:
    numbers = [Stacked(f"{term} = {number(value)}") for term, value in rule.numbers.items()]
    return [rule.label, Code(rule.expression), numbers, _HOLDS[rule.holds]]


def departures(record: VerdictRecord) -> Iterator[Block]:
    for title, findings in (("Violations and failed evidence", record.findings), ("Deviations", record.deviations)):
        if findings:
            yield Subheading(title)
            yield Table(["Kind", "Where", "What happened"], [[Code(f.code), f.where, f.message] for f in findings])
    if not (record.findings or record.deviations):
        yield Paragraph("None. The study ran as it was frozen.")


def metrics(results: Mapping[str, MetricResult]) -> Iterator[Block]:
    if not results:
        return
    methods = {method: index for index, method in enumerate(dict.fromkeys(m.method for m in results.values()), 1)}
    yield Table(
        ["Metric", "Definition", "Mean", "Low", "High", "Grade", "Method"],
        [
            [
                name,
                Code(m.expression),
                *(Figure(number(x)) for x in (m.mean, m.low, m.high)),
                m.grade,
                str(methods[m.method]),
            ]
            for name, m in results.items()
        ],
    )
    yield from (Paragraph(f"Method {index}: {method}.") for method, index in methods.items())
    charts = [chart for name, metric in results.items() if (chart := interval_chart(name, metric))]
    # In a long list, only the metrics that a rule holds against a number are drawn in the open.
    shown = [chart for chart in charts if chart.thresholds or len(charts) <= _MOST_OPEN_CHARTS]
    yield from shown
    if folded := [chart for chart in charts if chart not in shown]:
        yield Folded(f"Charts of {counted(len(folded), 'metric')} with no threshold", folded)


def checkpoints(record: VerdictRecord, plan: Plan) -> Iterator[Block]:
    if record.gates:
        rows = [[name, *_rule(gate)[1:]] for name, gate in record.gates.items()]
        yield Table(["Gate", "Condition", "Numbers", "Result"], rows)
    if record.calibrated:
        rules = {name: rule for phase in plan.contract.phases for name, rule in phase.calibrate.items()}
        values = [[name, Code(rules[name]), Figure(number(value))] for name, value in record.calibrated.items()]
        yield Table(["Calibrated value", "Definition", "Value"], values)


def seed_tables(record: VerdictRecord, plan: Plan) -> Iterator[Block]:
    if plan.obligations and record.tables:
        counts = [
            [t.column, t.grade, *(Figure(number(x)) for row in t.rows.values() for x in row)] for t in record.tables
        ]
        yield Table(["Answers", "Grade", *(f"Seed {seed}" for seed in record.seeds)], counts)
        return
    for table in record.tables:
        if plan.phases[table.phase].learn and table.column != "parameters":
            continue  # the articulation audit has the bytes
        yield Subheading(_title(table, plan))
        yield Table(
            ["Condition", *(f"Seed {seed}" for seed in record.seeds), "Mean"],
            [[name, *(Figure(number(x)) for x in (*row, _mean(row)))] for name, row in table.rows.items()],
        )


def _mean(row: tuple[float | None, ...]) -> float | None:
    known = [value / len(row) for value in row if value is not None]
    return round(sum(known), 12) if len(known) == len(row) else None


def _title(table: SeedTable, plan: Plan) -> str:
    phase = plan.phases[table.phase]
    if phase.probe:
        what = {
            SCORE: "mean score",
            "abstained": "share with no latent bank",
            AS_TAUGHT: "mean score against what was taught",
        }.get(table.column, f"mean {table.column}")
        return f"{table.phase}: {what}, {counted(table.items, 'item')} of {phase.probe} ({table.grade})"
    return f"{table.phase}: {'parameters in the state' if phase.learn else table.column} ({table.grade})"


def guards(record: VerdictRecord) -> Iterator[Block]:
    if not record.guards:
        yield Paragraph("The contract has no guards.")
        return
    failed = {finding.code for finding in record.findings}
    yield Table(
        ["Guard", "Result", "Checked", "What", "Violations", "Grade"],
        [
            [
                Code(name),
                "FAILED" if name in failed else "passed" if total.checked else "not reached",
                Figure(f"{total.checked:,}"),
                total.unit,
                Figure(f"{total.violations:,}"),
                total.grade,
            ]
            for name, total in record.guards.items()
        ],
    )
