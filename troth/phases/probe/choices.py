"""Scoring by choices: what each row offers, and the answer that their log-likelihoods give."""

import json
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, pairwise
from typing import Any

from troth.auditors.scorers.base import score_answers
from troth.contracts.schema import Score
from troth.phases.probe.spec import CONFIDENCE, MOST_CHOICES, Choices
from troth.records.evidence import NOT_FINITE, CellEvidence, Likelihoods, Transcript
from troth.records.fields import Problem
from troth.records.plan import Plan
from troth.tables.dataset import DataSet, Row, as_text

_TIE = 1e-6
_EXACT = Score(match="exact")


def offered(choices: Choices, row: Row) -> list[str]:
    """Sorted, so that where the right one stood in the file can play no part."""
    given: Any = choices.among or [row.get(field) for field in choices.fields or ()]
    if len(given) == 1 and isinstance(given[0], str):  # a table holds a list as JSON text
        with suppress(ValueError, RecursionError):
            given = [json.loads(given[0], parse_int=str, parse_float=str)]
    if len(given) == 1 and isinstance(given[0], list):
        given = given[0]
    return sorted(text for own in given if own is not None and (text := as_text(own).strip()))


def chosen(likelihoods: Likelihoods) -> tuple[Any, float | None]:
    """The answer, and its share of the probability. A tie for the lead is no answer, which no scorer counts right."""
    values = sorted((value for value in likelihoods.values() if value is not None), reverse=True)
    if len(values) < len(likelihoods):
        return NOT_FINITE, None
    confidence = 1 / math.fsum(math.exp(value - values[0]) for value in values)
    if len(values) > 1 and math.isclose(values[0], values[1], rel_tol=_TIE):
        return None, confidence
    return next(text for text, value in likelihoods.items() if value == values[0]), confidence


def recheck_choices(choices: Choices, data: DataSet, evidence: CellEvidence, transcript: Transcript) -> Iterator[str]:
    if [sorted(own) for own in transcript.likelihoods] != [offered(choices, row) for row in data.rows]:
        yield f"its transcript does not hold a log-likelihood for each choice of {data.file}."
        return
    recorded = zip(transcript.likelihoods, transcript.answers, evidence.columns[CONFIDENCE], strict=True)
    for index, (likelihoods, answer, confidence) in enumerate(recorded):
        right, measured = chosen(likelihoods)
        if answer != right or not math.isclose(confidence or 0, measured or 0):
            yield f"{data.where(index)} has another answer or confidence on record than its log-likelihoods give."


def check_choices(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for index, phase in enumerate(plan.contract.phases):
        if phase.choices is None or phase.probe not in data:
            continue
        at, own, choices = ("phases", index, "choices"), data[str(phase.probe)], phase.choices
        texts = [offered(choices, row) for row in own.rows]
        faults = (_fault(plan.contract.score, choices, *pair) for pair in zip(own.rows, texts, strict=True))
        if first := next(((row, fault) for row, fault in enumerate(faults) if fault), None):
            yield Problem(at, f"{own.where(first[0])} {first[1]}.")
            continue
        if plan.contract.score.function:
            stray = (row for row, pair in enumerate(zip(own.rows, texts, strict=True)) if _right(_EXACT, *pair) == [])
            if (row := next(stray, None)) is not None:
                message = f"{own.where(row)} expects none of its choices, so your scorer must read it another way."
                yield Problem(at, message, advice=True)
        if choices.normalise == "none" and not choices.after:
            begun = ((short, long) for row in texts for short, long in pairwise(row) if long.startswith(short))
            if pair := next(begun, None):
                message = f'"{pair[1]:.60}" begins with the choice "{pair[0]:.60}", so it may be unable to win.'
                yield Problem(at, f'{message} End each choice, as with `after: "."`.', advice=True)


def _fault(score: Score, choices: Choices, row: Row, texts: Sequence[str]) -> str | None:
    if not 2 <= len(texts) <= MOST_CHOICES:
        form = 'a list, such as ["yes", "no"]' if len(choices.fields or ()) == 1 else "a choice in each"
        fields = ", ".join(f"`{field}`" for field in choices.fields or ("among",))
        return f"does not offer 2 to {MOST_CHOICES:,} choices. Give it {fields}, with {form}"
    if len({unicodedata.normalize("NFC", text) for text in texts}) < len(texts):
        return "offers a choice twice, which would be a tie. Keep one"
    if score.function or (right := _right(score, row, texts)) is None:
        return None
    if not right:
        expected = as_text(row[score.against])
        return f'expects "{expected:.60}", which is not among its choices. Write the text of the right choice'
    if len(right) > 1 and score.match == "contains":
        both = f'"{right[0]:.60}" and "{right[1]:.60}"'
        return f"is scored by `contains`, so {both} would both count as right. Use `score: exact`"
    return None


def _right(score: Score, row: Row, texts: Sequence[str]) -> list[str] | None:
    """The choices that score 1. None for a row that expects nothing."""
    if row.get(score.against) is None:
        return None
    return list(compress(texts, score_answers(score, [row] * len(texts), texts)))
