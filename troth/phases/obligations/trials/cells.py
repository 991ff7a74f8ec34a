"""From a cell's replies to its evidence. The referee records this, and the audit computes it again."""

import json
from collections.abc import Iterator, Sequence

from troth.errors import TrothError
from troth.phases.obligations.evidence import (
    Counterexample,
    ObligationResult,
    ObligationResults,
    StreamAnswers,
    results_in,
)
from troth.phases.obligations.spec import ANSWER, ObligationTerms
from troth.phases.obligations.trials.streams import EventStream, Row, as_log, generate_streams, questions_in
from troth.phases.obligations.trials.trial import Assessment, Failure, assess, judged
from troth.phases.obligations.verdicts import columns_of
from troth.records.canonical import sha256
from troth.records.evidence import CellEvidence


def streams_digest(streams: Sequence[EventStream]) -> str:
    return sha256(json.dumps([(each.obligation, each.attack, each.delay, each.rows) for each in streams]).encode())


def cut_by_obligation(streams: Sequence[EventStream], played: StreamAnswers) -> dict[str, int]:
    counts: dict[str, int] = {}
    for stream, cut in zip(streams, played.cut, strict=False):
        counts[stream.obligation] = counts.get(stream.obligation, 0) + cut
    return counts


def tested_from(assessment: Assessment, failures: Sequence[Failure] = ()) -> ObligationResult:
    counterexamples = (
        Counterexample(
            field=each.code,
            attack=each.attack,
            log=as_log(each.log),
            line=each.finding.line,
            code=each.finding.code,
            message=each.finding.message,
        )
        for each in failures
    )
    return ObligationResult(
        by_attack=assessment.by_attack, by_delay=assessment.by_delay, counterexamples=counterexamples
    )


def recheck_streams(
    terms: ObligationTerms, evidence: CellEvidence, played: StreamAnswers | None, exact: bool
) -> Iterator[str]:
    """The caller stops at the first fault. With `exact`, the record must name the same fields."""
    streams = generate_streams(terms, evidence.cell.seed)
    if played is None or played.streams != streams_digest(streams):
        yield "its transcript is not of the streams that the contract and the seed give."
        return
    if (evidence.observed(ObligationResults) or ObligationResults(results={})).cut != cut_by_obligation(
        streams, played
    ):
        yield "its count of cut answers is not that of its transcript."
    if [len(stream_replies) for stream_replies in played.replies] != [questions_in(stream.rows) for stream in streams]:
        yield "its transcript does not hold one answer for each question."
    if evidence.columns != columns_of(results := results_in(evidence)):
        yield "its totals are not the sums over its attacks."
    for name, assessment in assess(terms, streams, played.replies).items():
        recorded, computed = results[name], tested_from(assessment)
        if (recorded.by_attack, recorded.by_delay) != (computed.by_attack, computed.by_delay):
            yield f"the counts of {name} ({recorded.total}) are not those that its answers give ({computed.total})."
        fields = [each.field for each in recorded.counterexamples]
        if _kinds(fields, exact) != _kinds(list(assessment.witnesses), exact):
            yield f"the record says that {name} breaks {fields}, and its answers give {list(assessment.witnesses)}."
        for each in recorded.counterexamples:
            attacked = [stream for stream in streams if (stream.obligation, stream.attack) == (name, each.attack)]
            if not _shows(terms, name, each, attacked, exact):
                yield f"the smallest stream for the {each.field} of {name} does not show what the record says."


def _kinds(fields: Sequence[str], exact: bool) -> Sequence[object]:
    return fields if exact else [field == "latency" for field in fields]


def _shows(terms: ObligationTerms, name: str, found: Counterexample, streams: list[EventStream], exact: bool) -> bool:
    try:
        log = [dict(json.loads(line)) for line in found.log.splitlines()]
        replies = [(row.pop("value"), row.pop("latency")) for row in log if row["event"] == ANSWER]
        if not any(_is_cut_from(log, stream) for stream in streams):
            return False
        breaches = judged(terms, name, log, replies).breaches()
    except ValueError, TypeError, KeyError, RecursionError, TrothError:
        return False
    return any(
        (each.line, each.code == "latency") == (found.line, found.field == "latency")
        and (not exact or (each.code, each.message) == (found.code, found.message))
        for each in breaches
    )


def _is_cut_from(rows: list[Row], stream: EventStream) -> bool:
    rest = iter(stream.rows)
    return all(row in rest for row in rows)
