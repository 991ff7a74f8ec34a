"""What the built-in scorers share: `extract`, and several right answers."""

from typing import Annotated, Any

from pydantic import AfterValidator
lazy import regex

from troth.auditors.scorers.base import Scorer
from troth.records.canonical import as_text
from troth.records.fields import Text
from troth.tables.source import Row
lazy from troth.auditors.scorers.reading.lists import texts_listed


def _pattern(written: str) -> str:
    try:
        groups = regex.compile(written).groups
    except regex.error as error:
        raise ValueError(f"this is not a regular expression ({error}). Put it in single quotes") from None
    if groups > 1:
        raise ValueError("this has several groups, and only one can be scored. Write the others as (?:...)")
    if "\b" in written:
        raise ValueError("in double quotes, YAML reads \\b as a backspace. Put the pattern in single quotes")
    return written


class ComparingScorer(Scorer):
    """Compares the answer with each right answer, and gives the best score."""

    extract: Annotated[Text, AfterValidator(_pattern)] | None = None
    """A regular expression. Its last match, or the group in that, is scored. With no match the score is 0."""

    def compare(self, answer: Any, right: Any) -> float:
        raise NotImplementedError

    def right_answer_fault(self, right: Any) -> str | None:
        """What this scorer needs a right answer to be, if this one is not that."""
        return "text or a number, or a list of them" if isinstance(right, list | dict) else None

    def score(self, answer: Any, row: Row) -> float:
        if (given := self.given(answer)) is None:
            return 0
        return max((self.compare(given, right) for right in self.right_answers(row)), default=0)

    def given(self, answer: Any) -> Any:
        """The part of an answer that is scored. A model's reasoning is no part of it."""
        if isinstance(answer, str) and "think>" in answer:
            answer = answer.rpartition("</think>")[2].partition("<think>")[0]
        if self.extract is None:
            return answer
        matches = list(regex.finditer(self.extract, as_text(answer), regex.MULTILINE))
        return matches[-1][len(matches[-1].groups())] if matches else None

    def right_answers(self, row: Row) -> list[Any]:
        expected = row[self.against]
        if isinstance(expected, str):
            return texts_listed(expected) or [expected]
        return expected if isinstance(expected, list) else [expected]

    def row_fault(self, row: Row) -> str | None:
        if fault := super().row_fault(row):
            return fault
        answers = self.right_answers(row)
        if not answers or any(right is None or not as_text(right).strip() for right in answers):
            return f"has an empty right answer in its `{self.against}`. Remove it, or give the row one"
        for right in answers:
            if needed := self.right_answer_fault(right):
                return f"expects {as_text(right)[:60]!r}, and this scorer needs {needed}"
        return None
