"""The words of a short answer as SQuAD compares them, mended where its rules make different answers equal."""

import regex

from troth.auditors.scorers.reading.numbers import for_numbers, is_code, numbers_in
from troth.auditors.scorers.reading.words import folded, words_in

_ARTICLES = ("a", "an", "the")
_PUNCTUATION = regex.compile(r"[\p{P}\p{S}]")
_SUFFIX = regex.compile(r"(?<=\p{L})(\+\+?|#)(?!\w)")  # C, C++ and C# are three answers


def answer_words(text: str, punctuation: str = "") -> list[str]:
    """Lower case, with no articles, and `punctuation` in place of each mark. A number is one word, by its value."""
    text, words, done = for_numbers(text), [], 0
    for number in numbers_in(text):
        written = text[number.start : number.end]
        if not text[number.end : number.end + 1].isalpha() or not text[number.end].isascii():
            spelling = written if number.value is None or is_code(written) else str(number.face)
            words += [*_words(text[done : number.start], punctuation), spelling]
            done = number.end
    words += _words(text[done:], punctuation)
    # An answer that is only an article, or only punctuation, is not the empty answer.
    return [word for word in words if word not in _ARTICLES] or words or folded(text).split()


def _words(text: str, punctuation: str) -> list[str]:
    named = _SUFFIX.sub(lambda signs: signs[0].replace("+", "plus").replace("#", "sharp"), folded(text))
    return words_in(_PUNCTUATION.sub(punctuation, named))
