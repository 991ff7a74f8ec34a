"""`score: letter`."""

from typing import Any

from troth.auditors.scorers.comparing import ComparingScorer
from troth.auditors.scorers.reading.chosen_letter import chosen_letter, option_letter


class Letter(ComparingScorer):
    """1 if the answer chooses the letter of a right option, and otherwise 0."""

    def compare(self, answer: Any, right: Any) -> float:
        letter = chosen_letter(answer) if isinstance(answer, str) else None
        return letter is not None and letter == option_letter(right)

    def right_answer_fault(self, right: Any) -> str | None:
        return None if option_letter(right) else "the letter of the right option, such as B"
