"""Which of a data set's right answers a reply names, and whether it has chosen one."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import regex
from ahocorasick_rs import AhoCorasick

from troth.auditors.scorers.reading.chosen_letter import chosen_letter
from troth.auditors.scorers.reading.final_answer import NOT, OR, final_statements, is_conditional, own_turn
from troth.auditors.scorers.reading.number_words import number_in_words
from troth.auditors.scorers.reading.numbers import for_numbers, is_code, numbers_in, sole_number
from troth.auditors.scorers.reading.words import folded, is_whole
from troth.records.canonical import as_text

Label = str | Fraction

_RIVALS_IN_FREE_TEXT = 3
"""If right answers seldom repeat, an honest sentence can name one or two of the others."""
_DENIED = regex.compile(
    rf"(?<=(?:{NOT}(?: think (?:it's|it is|this is|that is))?|\bnothing) (?:an? |the )?[\"'$]*|\bnon-)|no \p{{L}}"
)
"""Also the "no" of "no idea", unless a label goes on from it."""
_EMPHASIS = regex.compile(r"(?<!\w)[*_]{1,3}(?=\S)|(?<=\S)[*_]{1,3}(?!\w)")
_EITHER = regex.compile(rf"\W*{OR}(?: maybe| perhaps)?(?: an?| the)?\W*| ?[/|] ?")
_NEXT_IN_A_LIST = regex.compile(r"[\s,;.*\"']*(?:and )?")
_END_OF_A_CLAUSE = regex.compile(r"[*\"']*(?:[.,;:!\u3002]| -|$)")
_CLASS_GIVEN = regex.compile(
    r"(?i)(?|^\W*(?:label|class|classification|category|sentiment|topic|intent)\W*?:\W*([^\n.]+)"
    r"|\b(?:is|as) \*\*([^*\n]+)\*\*|\boverall\b([^\n.]+))"
)
"""How a reply that discusses several classes marks the one that it gives."""
_GROUPING_SPACE = regex.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_OTHER_PLACE = regex.compile(r"\b(?:New|(?:North|South|East|West)(?:ern)?) \p{Lu}\p{L}*")
"""New York is not York, nor South Sudan Sudan. Other capitals prove nothing, for Albert Einstein is Einstein."""
_INSIDE_A_NUMBER = regex.compile(r"(?<=\d)[.,:/^]\d|(?<=\d[.,:/^])\d")


class _Mention(NamedTuple):
    start: int
    end: int
    label: Label


class Labels:
    def __init__(self, right_answers: Sequence[Sequence[Any]]) -> None:
        """`right_answers` has those of each row."""
        groups = {frozenset(map(_label, answers)) for answers in right_answers}
        self._all = frozenset().union(*groups)
        self._texts = [label for label in self._all if isinstance(label, str) and label]
        self._search = AhoCorasick(self._texts)
        self._are_classes = 2 * len(groups) <= len(right_answers)
        self._mentions = lru_cache(maxsize=1024)(self._find)

    def chooses(self, reply: str, right_answers: Sequence[Any], question: Any) -> bool:
        letters = [right for right in right_answers if isinstance(right, str) and regex.fullmatch("[A-Za-z]", right)]
        if letters and (letter := chosen_letter(reply)):
            return letter in map(str.upper, letters)
        # Otherwise a letter counts only if it cannot be an option, the article or the pronoun.
        right = {_label(each) for each in right_answers if each not in letters or regex.match("[b-hj-z]", each)}
        if as_text(question) not in reply:  # any other question in it is the model's invention
            reply = next(own_turn(reply))
        text, mentions = self._mentions(reply)
        if right.isdisjoint(mention.label for mention in mentions):
            return False
        if not (rivals := {mention.label for mention in mentions} - right):
            return True
        if (stated := self._stated(reply)) is not None:
            return stated in right
        if _is_among_alternatives(text, mentions, right):
            return False
        # A reply may repeat the question's words, unless the question offers the right answer among them.
        asked = {mention.label for mention in self._mentions(as_text(question))[1]}
        rivals = {rival for rival in rivals - (asked if right.isdisjoint(asked) else set()) if isinstance(rival, str)}
        most = 1 if self._are_classes else min(_RIVALS_IN_FREE_TEXT, len(self._all - right))
        return not rivals or len(rivals) < most or self._opening(reply) in right

    def _stated(self, reply: str) -> Label | None:
        """The one label in a reply's final statement, or after a colon that follows the labels on offer."""
        statements = final_statements(reply) or reply.split("):")[1:2]
        if self._are_classes and not statements:
            statements = _CLASS_GIVEN.findall(reply)[::-1]
        named = {mention.label for statement in statements[:1] for mention in self._mentions(statement)[1]}
        return named.pop() if len(named) == 1 else None

    def _opening(self, reply: str) -> Label | None:
        """The label that a reply opens with, as in "Yes, there is no doubt"."""
        text, mentions = self._mentions(reply.strip().replace("\n", ". "))
        if not mentions:
            return None
        first, *others = mentions
        is_a_list = others and _NEXT_IN_A_LIST.fullmatch(text, first.end, others[0].start)
        opens = not text[: first.start].strip("*\"' ") and _END_OF_A_CLAUSE.match(text, first.end)
        return first.label if opens and not is_a_list else None

    def _find(self, reply: str) -> tuple[str, list[_Mention]]:
        """In order, and without those that are denied, or that are part of a longer one as York is of New York."""
        # Folding would turn the thin space that groups digits into one that parts two numbers.
        text, mentions, reach = _bare(_GROUPING_SPACE.sub("'", for_numbers(reply))), [], (0, 0)
        found = sorted(self._each(text), key=lambda mention: (mention.start, -mention.end))
        places = {folded(place) for place in _OTHER_PLACE.findall(reply)}
        inner = {at.start() + name.index(" ") + 1 for name in places for at in regex.finditer(name, text)}
        for mention in found:
            is_part = mention.end <= reach[1] and mention[:2] != reach and self._are_classes
            reach = max(reach, mention[:2], key=lambda span: span[1])
            is_denied = (denial := _DENIED.match(text, mention.start)) and (not denial[0] or mention.label == "no")
            if not (is_part or is_denied or mention.start in inner):
                mentions.append(mention)
        return text, mentions

    def _each(self, text: str) -> Iterator[_Mention]:
        for index, start, end in self._search.find_matches_as_indexes(text, overlapping=True):
            if is_whole(text, start, end) and not any(_INSIDE_A_NUMBER.match(text, at) for at in (start, end)):
                yield _Mention(start, end, self._texts[index])
        for number in numbers_in(text) if len(self._texts) < len(self._all) else ():
            # Any other number is a rival, though no row expects it.
            for value in ({number.value, number.face} & self._all or {number.face}) if number.value is not None else ():
                yield _Mention(number.start, number.end, value)
        has_only_words = len(self._texts) < len(self._all) and not any(map(str.isdecimal, text))
        if has_only_words and (spelt := number_in_words(text)):
            yield _Mention(spelt.start, spelt.end, spelt.face)


def _label(right: Any) -> Label:
    return _read_label(right if isinstance(right, str | int | float) else as_text(right))


@lru_cache(maxsize=4096, typed=True)
def _read_label(right: str | float) -> Label:
    number = None if is_code(right) else sole_number(right)
    return number.face if number else _bare(as_text(right))


def _bare(text: str) -> str:
    return _EMPHASIS.sub("", folded(text)) or folded(text)


def _is_among_alternatives(text: str, mentions: Sequence[_Mention], right: set[Label]) -> bool:
    """Whether a right answer stands beside a rival as in "4 or 5", or in a list with two of them."""
    listed = {mentions[0].label}
    for before, after in pairwise(mentions):
        if after.start < before.end:
            continue
        if (before.label in right) != (after.label in right) and (
            _EITHER.fullmatch(text, before.end, after.start) or is_conditional(text, before.end, after.start)
        ):
            return True
        listed = (listed if _NEXT_IN_A_LIST.fullmatch(text, before.end, after.start) else set()) | {after.label}
        if len(listed - right) > 1 and listed & right:
            return True
    return False
