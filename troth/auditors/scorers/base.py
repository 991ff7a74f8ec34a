"""The built-in scorers. Each gives 1 or 0."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import regex

from troth.auditors.tasks import Task
from troth.auditors.teaching import as_taught
from troth.contracts.schema import Score
from troth.records.canonical import sha256
from troth.records.evidence import NOT_FINITE, Transcript
from troth.records.plan import AS_TAUGHT, Plan
from troth.tables.dataset import DataSet, Row, as_text

_NUMBER = re.compile(r"[-+]?(\d{1,300}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,300})(\.\d+)?")
_LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]]"
_JOINED = regex.compile(
    rf"(?V1)(?<={_LETTER})(?={_LETTER})|(?<=\d)(?=[.,:/^]\d)|(?<=\d[.,:/^]|(?<!\w)[-.\u2212])(?=\d)"
)


def score_answers(score: Score, rows: Sequence[Row], answers: Sequence[Any]) -> list[float | None]:
    """An answer that was not finite has no score, which no verdict can rest on."""
    return [
        None if answer == NOT_FINITE else float(answer is not None and _is_right(score, answer, row[score.against]))
        for answer, row in zip(answers, rows, strict=True)
    ]


class Scoring(NamedTuple):
    score: Score
    rows: list[Row]
    answers: Sequence[Any]


def scorings(plan: Plan, task: Task, data: Mapping[str, DataSet], transcript: Transcript) -> dict[str, Scoring]:
    """For each column of scores in a probe: its scorer, and the rows that its answers are held against."""
    phase, default = plan.phases[task.cell.phase], plan.contract.score
    rows = data[str(phase.probe)].rows
    own = {name: Scoring(score, rows, transcript.answers) for name, score in plan.scores.items()}
    if AS_TAUGHT in plan.columns(phase):
        own[AS_TAUGHT] = Scoring(default, as_taught(plan, task.teacher, rows, data), transcript.answers)
    return own | {name: Scoring(default, rows, answers) for name, answers in transcript.lesioned.items()}


def answers_digest(answers: Sequence[Any], data: DataSet) -> str:
    return sha256(json.dumps([data.secret, answers]).encode())


def as_number(value: Any) -> float | None:
    text = as_text(value).strip()
    return float(text) if _NUMBER.fullmatch(text) else None


def _is_right(score: Score, answer: Any, expected: Any) -> bool:
    if score.tolerance is not None:
        given, wanted = as_number(answer), as_number(expected)
        if given is None or wanted is None:
            return False
        return abs(given - wanted) <= score.tolerance + 4 * math.ulp(wanted)
    return _contains(answer, expected) if score.match == "contains" else _exact(answer, expected)


def _exact(answer: Any, expected: Any) -> bool:
    if type(answer) is int and type(expected) is int:  # spelling them out would take most of an audit's time
        return answer == expected
    given, wanted = (unicodedata.normalize("NFC", as_text(value).strip()) for value in (answer, expected))
    if given == wanted:
        return True
    if isinstance(answer, str) and isinstance(expected, str):
        return False
    if isinstance(expected, list | dict):
        return bool(answer == expected)
    # 4.0 equals 4 where either is a number, but the text 007 stays text.
    if _PLAIN_NUMBER.fullmatch(given) and _PLAIN_NUMBER.fullmatch(wanted):
        return _without_zeros(given) == _without_zeros(wanted)
    return isinstance(answer, bool) != isinstance(expected, bool) and given.lower() == wanted.lower()


def _without_zeros(number: str) -> str:
    short = number.rstrip("0").rstrip(".") if "." in number else number
    return "0" if short == "-0" else short


def _contains(answer: Any, expected: Any) -> bool:
    """As whole words, so that 14, 4.5 and -4 do not contain 4."""
    expected = int(expected) if isinstance(expected, float) and expected.is_integer() else expected
    given, wanted = (
        " ".join(unicodedata.normalize("NFKC", as_text(value)).casefold().split()) for value in (answer, expected)
    )
    start = given.find(wanted) if wanted else -1
    while start >= 0:
        if not (_JOINED.match(given, start) or _JOINED.match(given, start + len(wanted))):
            return True
        start = given.find(wanted, start + 1)
    return False
