"""Which class each answer names, for precision, recall and F1."""

from collections.abc import Sequence
from typing import Any

from troth.auditors.scorers.base import Scorer
from troth.auditors.scorers.exact import Exact
from troth.records.canonical import as_text
from troth.records.plan import SCORE, Plan
from troth.registry import SCORERS
from troth.tables.dataset import DataSet
from troth.tables.source import Row

_NO_CLASS = -1.0


def predicted_classes(
    plan: Plan, data: DataSet, rows: Sequence[Row], answers: Sequence[Any], scores: Sequence[float | None]
) -> list[float | None]:
    """A right answer names its row's class. A wrong one names the one other class for which it would be right.

    Classes are numbered as they first appear in the whole of `data`.
    """
    score = plan.scores[SCORE]
    field = score.against or "expected"
    scorer: Scorer = Exact(against=field) if score.function or score.plugin else score.load(SCORERS)
    examples = {as_text(row.get(field)): {"input": "", field: row.get(field)} for row in data.rows}
    numbers = {name: float(number) for number, name in enumerate(examples)}
    named: dict[str, list[float]] = {}

    def predicted(row: Row, answer: Any, found: float | None) -> float:
        expected = numbers[as_text(row.get(field))]
        if found == 1:
            return expected
        if (key := repr(answer)) not in named:
            each = scorer.score_all(list(examples.values()), [answer] * len(examples))
            passed = [name for name, value in zip(examples, each, strict=True) if value == 1]
            # "Very good" names that class, and not "good" too.
            named[key] = [
                numbers[name] for name in passed if sum(name.lower() in other.lower() for other in passed) == 1
            ]
        return named[key][0] if len(named[key]) == 1 and named[key] != [expected] else _NO_CLASS

    return [predicted(*item) for item in zip(rows, answers, scores, strict=True)]
