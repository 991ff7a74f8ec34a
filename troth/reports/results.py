"""The sections of a report that say what came out."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from troth.errors import counted
from troth.records.plan import Plan
from troth.records.results import BLOCKED, INVALID, MetricResult, RuleResult
from troth.records.verdict import VerdictRecord
from troth.reports.blocks import (
    Block,
    Bullets,
    Code,
    Folded,
    Inline,
    Numeral,
    Paragraph,
    Stacked,
    Subheading,
    Table,
    Tone,
    Verdict,
)
from troth.reports.charts import interval_chart
from troth.reports.phase import PhaseReporter
from troth.reports.text import number

_TONES: dict[str, Tone] = {"ACCEPT": "accept", "REFUTE": "refute", INVALID: "broken", BLOCKED: "broken"}
_TONES |= {"MET": "accept", "VIOLATED": "broken"}
_MOST_OPEN_CHARTS = 10
_MOST_OPEN_METRICS = 20
_MOST_FINDINGS = 500
_HOLDS = {True: "holds", False: "does not hold", None: "unknown"}


def verdicts(record: VerdictRecord, reporters: Sequence[PhaseReporter]) -> Iterator[Block]:
    for name, result in record.hypotheses.items():
        blocks: list[Block] = []
        if not (result.rules and result.reason == f"`{result.rules[-1].expression}` holds."):
            blocks.append(Paragraph(_with_code(result.reason)))  # otherwise the table says just this
        if result.cut and result.cut.cut:
            blocks.append(Paragraph(result.cut.sentence))
        if result.caveat:
            blocks.append(Paragraph(result.caveat))
        if result.authorship:
            blocks.append(Paragraph(result.authorship.sentence))
        if result.rules:
            rows = [_rule(rule) for rule in result.rules]
            blocks.append(Table(["Rule", "Condition", "Numbers", "Result"], rows, stacks=True))
        blocks += _charts({metric: record.metrics[metric] for metric in _metrics_in(result.rules, record.metrics)})
        blocks += [
            Paragraph(f"Under the plan before amendment {earlier.before_amendment}: {earlier.verdicts[name]}.")
            for earlier in record.earlier
            if name in earlier.verdicts
        ]
        blocks += [block for reporter in reporters for block in reporter.under_verdict(name, record)]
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
            rows = [[Code(f.code), f.where, f.message] for f in findings[:_MOST_FINDINGS]]
            yield Table(["Kind", "Where", "What happened"], rows)
            if len(findings) > _MOST_FINDINGS:
                yield Paragraph(f"These are the first {_MOST_FINDINGS} of {len(findings):,}. verdict.json has all.")
    if not (record.findings or record.deviations):
        yield Paragraph("None. The study ran as it was frozen.")


def metrics(results: Mapping[str, MetricResult], record: VerdictRecord) -> Iterator[Block]:
    """In a long list, only the metrics that a rule reads stand in the open."""
    if not results:
        return
    methods = {method: index for index, method in enumerate(dict.fromkeys(m.method for m in results.values()), 1)}
    rules = [*record.gates.values(), *(rule for result in record.hypotheses.values() for rule in result.rules)]
    read = set(_metrics_in(rules, results)) | {name for name, metric in results.items() if metric.thresholds}
    shown = {name: m for name, m in results.items() if name in read or len(results) <= _MOST_OPEN_METRICS}
    if shown:
        yield _metric_table(shown, methods)
    if rest := {name: metric for name, metric in results.items() if name not in shown}:
        summary = counted(len(rest), "more metric" if shown else "metric")
        yield Folded(summary, [_metric_table(rest, methods)], is_essential=True)
    yield from (Paragraph(f"Method {index}: {method}.") for method, index in methods.items())
    drawn = _metrics_in((rule for result in record.hypotheses.values() for rule in result.rules), results)
    yield from _charts({name: metric for name, metric in results.items() if name not in drawn})


def _charts(results: Mapping[str, MetricResult]) -> Sequence[Block]:
    charts = [chart for name, metric in results.items() if (chart := interval_chart(name, metric))]
    return charts if len(charts) <= _MOST_OPEN_CHARTS else [Folded(f"Charts of {len(charts):,} metrics", charts)]


def _metrics_in(rules: Iterable[RuleResult], results: Mapping[str, MetricResult]) -> list[str]:
    terms = [term for rule in rules for term in rule.numbers]
    names = (name for term in terms for name in (term.rpartition(".")[0], *re.findall(r"(?<![.\w])\w+", term)))
    return [name for name in dict.fromkeys(names) if name in results]


def _metric_table(results: Mapping[str, MetricResult], methods: Mapping[str, int]) -> Table:
    rows = [
        [
            name,
            Code(m.expression),
            *(Numeral(number(x)) for x in (m.mean, m.low, m.high)),
            m.grade,
            str(methods[m.method]),
        ]
        for name, m in results.items()
    ]
    return Table(["Metric", "Definition", "Mean", "Low", "High", "Grade", "Method"], rows)


def checkpoints(record: VerdictRecord, plan: Plan) -> Iterator[Block]:
    if record.gates:
        rows = [[name, *_rule(gate)[1:]] for name, gate in record.gates.items()]
        yield Table(["Gate", "Condition", "Numbers", "Result"], rows, stacks=True)
    if record.calibrated:
        rules = {name: rule for phase in plan.phases.values() for name, rule in phase.calibrates.items()}
        values = [[name, Code(rules[name]), Numeral(number(value))] for name, value in record.calibrated.items()]
        yield Table(["Calibrated value", "Definition", "Value"], values)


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
                Numeral(f"{total.checked:,}"),
                total.unit,
                Numeral(f"{total.violations:,}"),
                total.grade,
            ]
            for name, total in record.guards.items()
        ],
    )
