"""A probe phase's place in the plan, and what can be wrong with it."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, islice, pairwise
from typing import Any, ClassVar

from troth.auditors.scorers.base import Scorer
from troth.auditors.scorers.exact import Exact
from troth.auditors.scorers.reading.lists import as_list
from troth.contracts.lint.data import absent_fields
from troth.contracts.lint.references import RESERVED_COLUMNS
from troth.phases.command.compile import CodeCompiler, taken_names
from troth.phases.probe.choices import offered
from troth.phases.probe.spec import ABSTAINED, CONFIDENCE, MOST_CHOICES, Choices, ProbeSettings
from troth.records.analysis import Column
from troth.records.canonical import as_text
from troth.records.fields import Location, Problem
from troth.records.plan import AS_TAUGHT, CLASS_COLUMN, CUT, PREDICTED, SCORE, PhasePlan, Plan, ScorePlan
from troth.registry import SCORERS
from troth.tables.dataset import DataSet
from troth.tables.source import Row


class ProbeCompiler(CodeCompiler):
    settings_type: ClassVar[type[ProbeSettings]] = ProbeSettings
    data_key = "probe"
    columns_on_demand: ClassVar[Mapping[str, Column]] = {PREDICTED: CLASS_COLUMN}
    runs_in_parts = True

    def facts(self, settings: ProbeSettings, plan: Plan) -> dict[str, Any]:  # type: ignore[override]
        return super().facts(settings, plan) | {
            "description": f"the subject is given the inputs of `{settings.probe}`, and the referee scores",
            "columns": self.columns(settings, plan)
            | dict.fromkeys(settings.numbers, Column("declared", per_item=True)),
            "data": settings.probe,
            "items": settings.probe,
            "scores_answers": True,
            "needs": ("logprobs",) if settings.choices else (),
        }

    def columns(self, settings: ProbeSettings, plan: Plan) -> dict[str, Column]:
        """Those that the referee measures."""
        columns = {name: Column("measured", True, score.least, score.greatest) for name, score in plan.scores.items()}
        if any(condition.permute for condition in plan.conditions.values()):
            columns[AS_TAUGHT] = columns[SCORE]
        if plan.model:
            columns[ABSTAINED] = Column("measured", True, 0, 1)
        if plan.model or settings.choices:
            columns[CONFIDENCE if settings.choices else CUT] = Column("measured", True, 0, 1)
        return columns

    def lint(self, plan: Plan, phase: PhasePlan, at: Location) -> Iterator[Problem]:
        settings = phase.read(ProbeSettings)
        yield from (
            *super().lint(plan, phase, at),
            *taken_names(settings.numbers, (*RESERVED_COLUMNS, *plan.scores), at),
        )
        if settings.choices and plan.model is None:
            message = "it is the referee's model that chooses, and the contract has none. Add `model:`."
            yield Problem((*at, "choices"), message, missing=("model",))
        measured, key = (CONFIDENCE, "choices") if settings.choices else (plan.model and CUT, "probe")
        if measured in (*settings.numbers, *plan.scores):
            message = f'the referee measures a "{measured}" here. Give your number or score another name.'
            yield Problem((*at, key), message)

    def lint_data(self, plan: Plan, phase: PhasePlan, data: Mapping[str, DataSet], at: Location) -> Iterator[Problem]:
        choices, rows, at = phase.read(ProbeSettings).choices, data.get(str(phase.data)), (*at, "choices")
        if choices and rows:
            yield from (
                *absent_fields(rows, choices.fields or (), at),
                *_lint_choices(plan.scores[SCORE], choices, rows, at),
            )


def _lint_choices(score: ScorePlan, choices: Choices, data: DataSet, at: Location) -> Iterator[Problem]:
    texts = [offered(choices, row) for row in data.rows]
    scorer = Exact() if score.function else score.load(SCORERS)
    for index, (row, options) in enumerate(zip(data.rows, texts, strict=True)):
        if fault := _offer_fault(choices, options) or _answer_fault(score, scorer, row, options):
            yield Problem(at, f"{data.where(index)} {fault}.")
            return
    if score.function:
        stray = (index for index, pair in enumerate(zip(data.rows, texts, strict=True)) if _right(scorer, *pair) == [])
        for index in islice(stray, 1):
            message = f"{data.where(index)} expects none of its choices, so your scorer must read it another way."
            yield Problem(at, message, advice=True)
    if choices.normalise == "none" and not choices.after:
        begun = ((short, long) for row in texts for short, long in pairwise(row) if long.startswith(short))
        for short, long in islice(begun, 1):
            message = f'"{long:.60}" begins with the choice "{short:.60}", so it may be unable to win.'
            yield Problem(at, f'{message} End each choice, as with `after: "."`.', advice=True)


def _offer_fault(choices: Choices, texts: Sequence[str]) -> str | None:
    if not 2 <= len(texts) <= MOST_CHOICES:
        form = 'a list, such as ["yes", "no"]' if len(choices.fields or ()) == 1 else "a choice in each"
        fields = ", ".join(f"`{field}`" for field in choices.fields or ("among",))
        return f"does not offer 2 to {MOST_CHOICES:,} choices. Give it {fields}, with {form}"
    if len({unicodedata.normalize("NFC", text) for text in texts}) < len(texts):
        return "offers a choice twice, which would be a tie. Keep one"
    return None


def _answer_fault(score: ScorePlan, scorer: Scorer, row: Row, texts: Sequence[str]) -> str | None:
    if score.function or (right := _right(scorer, row, texts)) is None:
        return None
    if not right:
        expected = as_text(row[scorer.against])
        return f'expects "{expected:.60}", which is not among its choices. Write the text of the right choice'
    if len(right) > 1 and as_list(row[scorer.against]) is None and not score.plugin:
        both = f'"{right[0]:.60}" and "{right[1]:.60}"'
        return f"would count both {both} as right under this scorer. Use `score: {{match: exact, literal: true}}`"
    return None


def _right(scorer: Scorer, row: Row, texts: Sequence[str]) -> list[str] | None:
    """The choices that score above 0. None for a row that expects nothing."""
    if row.get(scorer.against) is None:
        return None
    return list(compress(texts, scorer.score_all([row] * len(texts), texts)))
