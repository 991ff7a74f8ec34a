"""Right answers that `exact` could take in two ways: a number or a label, and alternatives or one sequence."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import permutations
from typing import Any

from troth.auditors.scorers.exact import Exact
from troth.auditors.scorers.reading.plain_numbers import is_plain_number
from troth.records.canonical import as_text
from troth.tables.dataset import DataSet

_PADDED = re.compile(r"(-?(?:0|[1-9][0-9]*)\.[0-9]+?)0+")
"""2.50, whose group is its plain spelling."""
_LITERAL = "`score: {match: exact, literal: true}`"
_FEWEST_TAGS = 3

Members = tuple[str, ...]


def ambiguities(scorer: Exact, data: DataSet) -> Iterator[str]:
    if scorer.literal:
        return
    answers = [scorer.right_answers(row) for row in data.rows]
    if found := _padded_number(answers):
        yield (
            f'{data.where(found[0])} expects "{found[1]}", which may be a number or a label such as a version. '
            f"To compare by value, use `score: number`. To compare by spelling, use {_LITERAL}."
        )
    lists = {index: tuple(map(as_text, each[1:])) for index, each in enumerate(answers) if each[2:]}
    if found := _sequence(lists, data):
        yield (
            f"{data.where(found[0])} holds a list that looks like one sequence, since {found[1]}. `exact` would count "
            f"any one member as right. If only the whole list is right, use {_LITERAL}. "
            "If any member is, use `score: normalised`."
        )


def _padded_number(answers: list[list[Any]]) -> tuple[int, str] | None:
    """A 3.10 stays text. That is in doubt if the column has 3.1 too, or has nothing but numbers."""
    rows = {
        as_text(right).strip(): index
        for index, each in reversed(list(enumerate(answers)))
        for right in each[1:] or each
    }
    padded = {text: found[1] for text in rows if (found := _PADDED.fullmatch(text))}
    are_numbers = all(text in padded or is_plain_number(text) for text in rows)
    doubtful = (text for text, plain in padded.items() if are_numbers or plain in rows)
    return min(((rows[text], text) for text in doubtful), default=None)


def _sequence(lists: dict[int, Members], data: DataSet) -> tuple[int, str] | None:
    """A row that shows the lists to be sequences, and how it does."""
    for index, members in lists.items():
        if 1 < len(set(members)) < len(members):
            return index, "it repeats a member"
    # Aliases of one thing come together in the same list, however many rows expect it.
    homes = Counter(member for members in set(lists.values()) for member in set(members))
    signs = {
        "its members are in other rows' lists too": lambda members, _: any(homes[each] > 1 for each in members),
        "its members are separate parts of the input": _are_parts,
        "it has a member for each word of the input": _tags_each_word,
    }
    for reason, shows in signs.items():
        rows = [index for index, members in lists.items() if shows(members, data.rows[index]["input"])]
        if 2 * len(rows) > len(lists):
            return rows[0], reason
    return None


def _are_parts(members: Members, question: Any) -> bool:
    """Spans of a passage that are alternatives overlap, as "Broncos" and "Denver Broncos" do."""
    text = as_text(question)
    return all(member in text for member in members) and not any(a in b for a, b in permutations(members, 2))


def _tags_each_word(members: Members, question: Any) -> bool:
    words = question if isinstance(question, list) else as_text(question).split()
    return len(members) == len(words) >= _FEWEST_TAGS
