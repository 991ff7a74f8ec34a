"""The one number that a reply gives as its answer."""

from collections.abc import Sequence

import regex

from troth.auditors.scorers.reading.final_answer import (
    NOT,
    OR,
    after_retractions,
    final_statements,
    is_conditional,
    own_turn,
)
from troth.auditors.scorers.reading.number_words import number_in_words
from troth.auditors.scorers.reading.numbers import Number, for_numbers, numbers_in, sole_number

_LONGEST_SENTENCE = 2000
_SENTENCE_END = regex.compile(r"\n|(?<=[.!?\u3002][*\"]{0,2})\s(?=[*\"]{0,2}\p{Lu})")
_RESULT = regex.compile(r"(?r)[=\u2248]|(?<=\d%?) is(?= [*$]{0,3}-?\d)")
_LEAD_IN = regex.compile(r"(?i)[\s*$\"'(\[]*(?:(?:about|approximately|roughly|exactly|therefore|thus|then) )?[*$]*")
_BOLD = regex.compile(r"\*\*(?! ?Step)([^*\n]*\d[^*\n:]*)\*\*(?!:)")
_ASIDE = regex.compile(
    r"\([^()]*\)|\[\d+\]|(?:\u00b1|\+/-|\\pm) ?[\d.]+|, (?:al)?though\b.*|, (?:since|because)\b.*"
    r"|(?<=\d \p{L}+): \$?\d[^=:]* and \$?\d[^=:]*$"  # a total's parts, as in "9 pets: 4 cats and 5 dogs"
)
_DENIED = regex.compile(rf"(?<={NOT}[ *$]+)")
_CIRCUMSTANCE = regex.compile(
    r"(?i)(?<=\b(?:(?:in|for|per|after|over|during|within|across|among|all|rounded to)(?: the| all| his| her)?"
    r"|(?:of|from) (?:the|those|these|his|her|their)(?: remaining| original)?) )|(?<=\bat )(?=\S+ each\b)"
)
_COLUMN_SUM = regex.compile(r"[-+*/=x\u00d7] ?\d")
_ALTERNATIVE = regex.compile(rf"[\s,*$]*{OR}(?: maybe| perhaps| \p{{L}} ?=)?[\s*$]*|-| to ")
_BETWEEN = regex.compile(r"(?i)\bbetween \S+ and \S*$")
_BOUND_OR_FACTOR = regex.compile(r"(?:[<>\u2264\u2265\u221a]=?|\\[lg]eq?|\\sqrt ?\{?|sqrt\()[ $]{0,2}$")
_TIMES_A_SYMBOL = regex.compile(r" ?(?:[\u221a\u03c0]|\\(?:sqrt|pi|[dt]?frac))|[xyz]\b| at (?:most|least)")
_NO_ANSWER = regex.compile(r"(?i)\bi(?:'m sorry| am sorry| can(?:'t|not) (?:det|ans|tell|say)| do(?:n't| not) know)")


def final_number(reply: str) -> Number | None:
    """That of its final statement or its first line, or else the result in its last sentence that has a number."""
    whole = for_numbers(reply)
    for turn in own_turn(whole):
        for text in dict.fromkeys([after_retractions(turn), turn]):
            if number := _stated(text) or _opening(text) or _concluded(text):
                return number
    return next(filter(None, (number_in_words(part) for part in (*final_statements(whole), whole))), None)


def _stated(text: str) -> Number | None:
    for statement in final_statements(text):
        numbers = _asserted(statement)
        if numbers and _LEAD_IN.fullmatch(statement, 0, numbers[0].start):
            return _in_sentence(statement, first=True)
        if "\\" in statement and numbers:  # a box that holds a formula
            return _in_sentence(statement, first=False) if "=" in statement else Number(None)
        if _BOLD.search(statement) and numbers:
            return _in_sentence(statement, first=False)
        if not numbers and (spelt := number_in_words(statement)):
            return spelt
    return None


def _opening(text: str) -> Number | None:
    """A number that has the first line to itself. What follows is working, unless it goes on a list or a sum."""
    first, _, rest = text.partition("\n")
    second = rest.lstrip().partition("\n")[0]
    return None if not second or sole_number(second) or _COLUMN_SUM.match(second) else sole_number(first)


def _concluded(text: str) -> Number | None:
    sentences = (sentence[-_LONGEST_SENTENCE:] for sentence in reversed(_SENTENCE_END.split(text)))
    return next(filter(None, (_in_sentence(sentence, first=False) for sentence in sentences)), None)


def _in_sentence(sentence: str, first: bool) -> Number | None:
    """A Number with no value if the sentence offers two, or a bound, a formula or a refusal."""
    if _asserted(shorter := _ASIDE.sub("", sentence)) and not _BOLD.search(sentence):
        sentence = shorter
    if not (numbers := _asserted(sentence)):
        return None
    candidates: Sequence[Number] = numbers
    if bold := [n for found in _BOLD.finditer(sentence) for n in numbers if found.start() < n.start < found.end()]:
        candidates = bold
    if result := _RESULT.search(sentence, candidates[0].start, candidates[-1].end):
        candidates, first = [number for number in candidates if number.start >= result.end()] or candidates, True
    # "In 52 weeks" and "for the 16 glasses" repeat the question.
    candidates = [number for number in candidates if not _is_circumstance(sentence, number)] or candidates
    number = candidates[0 if first else -1]
    is_unclear = (
        _NO_ANSWER.search(sentence)
        or _BOUND_OR_FACTOR.search(sentence, max(0, number.start - 10), number.start)
        or _TIMES_A_SYMBOL.match(sentence, number.end)
        or _BETWEEN.search(sentence, max(0, number.start - 40), number.end)
        or any(_are_alternatives(sentence, number, other) for other in numbers)
    )
    return Number(None) if is_unclear else number


def _asserted(text: str) -> list[Number]:
    return [number for number in numbers_in(text) if not _DENIED.match(text, number.start)]


def _is_circumstance(text: str, number: Number) -> bool:
    if number.value is None:  # a time or a date
        return True
    return bool(_CIRCUMSTANCE.match(text, number.start)) and text[number.end : number.end + 2].strip().isalpha()


def _are_alternatives(text: str, number: Number, other: Number) -> bool:
    start, end = min(number.end, other.end), max(number.start, other.start)
    is_offered = start < end and (_ALTERNATIVE.fullmatch(text, start, end) or is_conditional(text, start, end))
    return bool(is_offered) and not number.is_near(other)
