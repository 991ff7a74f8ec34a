"""The words of a short answer as SQuAD compares them, mended where its rules make different answers equal."""

import regex

from troth.auditors.scorers.reading.numbers import for_numbers, is_code, numbers_in
from troth.auditors.scorers.reading.words import folded, words_in

_ARTICLES = ("a", "an", "the")
_PUNCTUATION = regex.compile(r"[\p{P}\p{S}]")
_SUFFIX = regex.compile(r"(?<=\p{L})(?:\+\+?|#)(?!\w)|(?<=^\p{L}{1,2})-$|(?<= |^)[<>\u2264\u2265\u2260](?= |\d|$)")
"""Signs that change an answer, as in C++, O- and x < 5."""
_UNIT = regex.compile(r"[\p{Sc}%]")
_INTERVAL = regex.compile(r"([\[({])[^\[\](){},]*,[^\[\](){}]*([\])}])")


def differ_in_signs(given: str, wanted: str) -> bool:
    """Whether the marks that words leave out tell two answers apart: $5 and 5%, or [0, 1] and (0, 1).

    An answer may leave out a currency or brackets, but not the right answer's percent sign.
    """
    given, wanted = (regex.sub(r"(?<=\d) ?per ?cent\b", "%", folded(text)) for text in (given, wanted))
    signs = ((set(kind.findall(given)), set(kind.findall(wanted))) for kind in (_UNIT, _INTERVAL))
    return ("%" in wanted and "%" not in given) or any(
        first and second and first.isdisjoint(second) for first, second in signs
    )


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
    # The last word is no article, as in "vitamin A". An answer that is only punctuation is not the empty answer.
    return [*(word for word in words[:-1] if word not in _ARTICLES), *words[-1:]] or folded(text).split()


def _words(text: str, punctuation: str) -> list[str]:
    named = _SUFFIX.sub(lambda signs: f"sign{signs[0].encode().hex()}", folded(text))
    return words_in(_PUNCTUATION.sub(punctuation, named))
