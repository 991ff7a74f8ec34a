"""Show a few wrong answers on open data, while the PI can still mend the scorer."""

from dataclasses import dataclass
from typing import Any

from troth.auditors.scorers.base import Scorer
from troth.auditors.scorers.comparing import ComparingScorer
from troth.contracts.units import choose_scorer
from troth.errors import counted
from troth.records.canonical import as_text
from troth.records.plan import SCORE, Plan, ScorePlan
from troth.registry import SCORERS, name_of
from troth.reports.text import shortened
from troth.runners.executors.base import CellResult
from troth.tables.dataset import DataSet

_SHOWN = 3
_MOST_TRIED = 100
_LONGEST = 80
_LENIENT = ("normalised", "number", "letter", "contains")
"""The strictest first."""


@dataclass(frozen=True)
class _Misses:
    result: CellResult
    data: DataSet
    rows: list[int]


class WrongAnswers:
    """Keeps each phase's best cell, since a control's misses say nothing of the scorer."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._best: dict[str, tuple[float, _Misses]] = {}

    def see(self, result: CellResult, data: dict[str, DataSet]) -> None:
        phase, scores = self._plan.phases[result.task.cell.phase], result.evidence.columns.get(SCORE)
        if not (scores and phase.scores_answers) or self._plan.sealed_sources(phase) or phase.part:
            return
        score = self._plan.scores[SCORE]
        if score.least is None or score.against is None:
            return  # only the PI knows what its own function counts as wrong
        total = sum(value for value in scores if value is not None)
        if phase.name not in self._best or total > self._best[phase.name][0]:
            wrong = [index for index, value in enumerate(scores) if value == score.least]
            self._best[phase.name] = total, _Misses(result, data[str(phase.data)], wrong)

    def notes(self) -> list[str]:
        missed = (misses for _, misses in self._best.values() if misses.rows)
        return [note for misses in missed for note in _notes(self._plan.scores[SCORE], misses)]


def _notes(score: ScorePlan, misses: _Misses) -> list[str]:
    answers, rows, cell = misses.result.transcript.answers, misses.data.rows, misses.result.task.cell
    lines = [f"{cell}, the phase's best, got {len(misses.rows):,} of {counted(len(rows), 'answer')} wrong:"]
    for index in misses.rows[:_SHOWN]:
        given, expected = _quoted(answers[index]), _quoted(rows[index][str(score.against)])
        if score.settings.get("extract") and not score.plugin:
            given += f", of which `extract` took {_quoted(_given(score, answers[index]))}"
        lines.append(f"  {misses.data.where(index)}: answered {given}, expected {expected}")
    tried = misses.rows[:: 1 + len(misses.rows) // _MOST_TRIED]
    advice = None if score.plugin else _advice(score, misses, tried)
    return [*lines, advice] if advice else lines


def _advice(score: ScorePlan, misses: _Misses, tried: list[int]) -> str | None:
    rows, answers = [misses.data.rows[i] for i in tried], [misses.result.transcript.answers[i] for i in tried]
    given = [_given(score, answer) for answer in answers]
    if score.settings.get("extract") and 2 * given.count(None) > len(given):
        return f"`extract` finds nothing in most of these misses ({given.count(None)} of {len(given)} tried)."
    for name in _LENIENT:
        scorer: Scorer = choose_scorer({"match": name, "against": score.against}).settings
        if any(map(scorer.row_fault, rows)):
            continue
        right = scorer.score_all(rows, given).count(1)
        if 2 * right > len(rows) and name != name_of(score.method):
            return (
                f"Most of these misses differ only in form: `{name}` counts {right} of the {len(rows)} tried as right. "
                "If form should not matter, the PI changes `score` before any sealed data is opened."
            )
        if name != "normalised":
            break  # `contains` would find a number or a letter in the working of a wrong answer
    return None


def _given(score: ScorePlan, answer: Any) -> Any:
    scorer = score.load(SCORERS)
    return scorer.given(answer) if isinstance(scorer, ComparingScorer) else answer


def _quoted(value: Any) -> str:
    text = shortened(as_text(value), _LONGEST)
    return f'"{text}"' if isinstance(value, str) else text
