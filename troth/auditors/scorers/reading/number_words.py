"""Whole numbers in English words."""

from fractions import Fraction

import regex

from troth.auditors.scorers.reading.numbers import Number

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_GROUPS = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_WORD = rf"(?:{'|'.join([*_WORDS, 'hundred', *_GROUPS])})\b"
_RUN = regex.compile(rf"\b(minus |negative )?({_WORD}(?:(?:[ -]|(?<=hundred|thousand) and ){_WORD})*)")


def number_in_words(text: str) -> Number | None:
    """The only one that the text has. "One" counts only by itself, or "no one knows" would be 1."""
    text = text.lower()
    runs = [run for run in _RUN.finditer(text) if run[0] != "one" or text.strip(" .!*") == "one"]
    if len(runs) != 1:
        return None
    total, group, room = 0, 0, 100
    for word in regex.findall(_WORD, runs[0][2]):
        if _WORDS.get(word, room) < room:
            group, room = group + _WORDS[word], 10 if _WORDS[word] >= 20 else 0
        elif word == "hundred" and 0 < group < 100:
            group, room = group * 100, 100
        elif word in _GROUPS and group:
            total, group, room = total + group * _GROUPS[word], 0, 100
        else:
            return None
    return Number(Fraction(-(total + group) if runs[0][1] else total + group), False, *runs[0].span())
