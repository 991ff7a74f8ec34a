"""Scoring by choices: what each row offers, and the answer that their log-likelihoods give."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from troth.phases.probe.spec import CONFIDENCE, Choices
from troth.records.calls import Likelihoods
from troth.records.canonical import as_text
from troth.records.evidence import NOT_FINITE, CellEvidence, Transcript
from troth.tables.dataset import DataSet
from troth.tables.source import Row

_TIE = 1e-6


def offered(choices: Choices, row: Row) -> list[str]:
    """Sorted, so that where the right one stood in the file can play no part."""
    given: Any = choices.among or [row.get(field) for field in choices.fields or ()]
    if len(given) == 1 and isinstance(given[0], str):  # a table holds a list as JSON text
        with suppress(ValueError, RecursionError):
            given = [json.loads(given[0], parse_int=str, parse_float=str)]
    if len(given) == 1 and isinstance(given[0], list):
        given = given[0]
    return sorted(text for choice in given if choice is not None and (text := as_text(choice).strip()))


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
    weighed = [(call.response and call.response.likelihoods) or {} for call in transcript.calls]
    if list(map(sorted, weighed)) != [offered(choices, row) for row in data.rows]:
        yield f"its transcript does not hold a log-likelihood for each choice of {data.file}."
        return
    recorded = zip(weighed, transcript.answers, evidence.columns[CONFIDENCE], strict=True)
    for index, (likelihoods, answer, confidence) in enumerate(recorded):
        right, measured = chosen(likelihoods)
        if answer != right or not math.isclose(confidence or 0, measured or 0):
            yield f"{data.where(index)} has another answer or confidence on record than its log-likelihoods give."
