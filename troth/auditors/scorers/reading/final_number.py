"""The one number that a reply gives as its answer."""

from fractions import Fraction

import regex

from troth.auditors.scorers.reading.final_answer import NOT, OR, final_statements
from troth.auditors.scorers.reading.numbers import Number, for_numbers, numbers_in

_ALTERNATIVE = regex.compile(rf"[\s,*$]*{OR}(?: maybe| perhaps)?[\s*$]*|-| to ")
_DENIED = regex.compile(rf"(?<={NOT}[ *$]+)")
_ASIDE = regex.compile(r"(?<=\d[^()\d]*)\([^()]*\)(?=[^\d]*$)")
_SYMBOLIC = regex.compile(r"\\(?:sqrt|pi|[dt]?frac)|[\u221a\u03c0]")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_GROUPS = {"thousand": 10**3, "million": 10**6, "billion": 10**9}


def final_number(reply: str) -> Number | None:
    """The first of its final statement, or else its last. A reply that offers two has given none."""
    text = for_numbers(reply)
    for statement in final_statements(text):
        if _SYMBOLIC.search(result := statement.rpartition("=")[2]):
            return None  # the 2 of a square root of 2 is not its value
        if numbers := _asserted(result):
            return _unless_hedged(result, numbers[0], numbers[1:2])
        if spelt := _in_words(statement):
            return spelt
    last_line = text.rpartition("\n")[2]
    text = text.removesuffix(last_line) + _ASIDE.sub("", last_line[-2000:])
    if numbers := _asserted(text):
        return _unless_hedged(text, numbers[-1], numbers[-2:-1])
    return _in_words(text)


def _asserted(text: str) -> list[Number]:
    return [number for number in numbers_in(text) if not _DENIED.match(text, number.start)]


def _unless_hedged(text: str, number: Number, neighbours: list[Number]) -> Number | None:
    for other in neighbours:
        between = text[min(number.end, other.end) : max(number.start, other.start)]
        if _ALTERNATIVE.fullmatch(between) and not number.is_near(other):
            return None
    return number


def _in_words(text: str) -> Number | None:
    """A whole number in English words. They must be all that is said, or "no one knows" would be 1."""
    words = regex.findall(r"\w+", text.lower())
    sign = -1 if words[:1] in (["minus"], ["negative"]) else 1
    total, group, room = 0, 0, 100
    for word in (words := [word for word in words[sign < 0 :] if word != "and"]):
        if _WORDS.get(word, room) < room:
            group, room = group + _WORDS[word], 10 if _WORDS[word] >= 20 else 0
        elif word == "hundred" and 0 < group < 100:
            group, room = group * 100, 100
        elif word in _GROUPS and group:
            total, group, room = total + group * _GROUPS[word], 0, 100
        else:
            return None
    return Number(Fraction(sign * (total + group))) if words else None
