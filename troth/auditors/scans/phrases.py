"""Find phrases in text as whole words, whatever their letter case, spacing or Unicode form."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import regex
from ahocorasick_rs import AhoCorasick

Phrase = tuple[str, ...]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}\p{So}"
_WORD = regex.compile(rf"(?V1)\d+(?:[.,]\d+)+|[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+")
_ASCII_WORD = regex.compile(r"[0-9]+(?:[.,][0-9]+)+|[a-z0-9]+")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}\ufffd]")
_LOOSE_MARKS = regex.compile(r"[\u0300-\u036f]")
_DENSE_SCRIPT = regex.compile(r"[\p{Han}\p{Hangul}]")
_GROUPED_NUMBER = regex.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?![\d,]*\d)")

# Cyrillic and Greek letters that are drawn like Latin ones.
_LOOKALIKES = str.maketrans(
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0458\u0455\u0501\u04bb\u03bf\u03b1\u03b9\u03c1\u0131"
    "\u0432\u043a\u043c\u043d\u0442\u03b2\u03b5\u03ba\u03c4\u03c7",
    "aeopcyxijsdhoaipibkmhtbektx",
)

_SHORTEST_PHRASE = 3
_GLUE = frozenset({
    "a", "i", "an", "am", "as", "at", "be", "by", "do", "go", "he", "if", "in", "is", "it", "me", "my", "no", "of",
    "on", "or", "so", "to", "up", "us", "we", "the", "and", "for", "not", "you", "are", "her", "can", "out", "all",
    "any", "one", "with", "that", "this", "s", "t", "re", "ll", "ve",
})  # fmt: skip
_EVERYDAY = _GLUE | {"yes", "true", "false", "none", "null"}
_LONGEST_ACCIDENT = 11


def words(text: str) -> Phrase:
    """The words of a text, in the form in which they are compared."""
    if "," in text:
        text = _GROUPED_NUMBER.sub(lambda number: number[0].replace(",", ""), text)
    if text.isascii():
        return tuple(_ASCII_WORD.findall(text.lower()))
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold())
    # An accent that belongs to its letter tells words apart, and has been composed with it. The rest are disguise.
    return tuple(_WORD.findall(_LOOSE_MARKS.sub("", folded).translate(_LOOKALIKES)))


def readings(text: str) -> list[str]:
    """The text, and where it has invisible characters, the same with spaces for them: either can hide a word."""
    return [text] if text.isascii() else list(dict.fromkeys([text, _INVISIBLE.sub(" ", text)]))


def is_distinctive(phrase: Phrase) -> bool:
    """Whether meeting the phrase in a text says anything. `A`, `4` and `yes` turn up by chance."""
    letters = "".join(phrase)
    shortest = 2 if _DENSE_SCRIPT.search(letters) else _SHORTEST_PHRASE
    return len(letters) >= shortest and not (len(phrase) == 1 and letters in _EVERYDAY)


def is_number(phrase: Phrase) -> bool:
    return not any(letter.isalpha() for word in phrase for letter in word)


class Hit(NamedTuple):
    """A phrase found at words[start:end]."""

    phrase: Phrase
    start: int
    end: int


class Haystack:
    """A text's words run together, so that spacing cannot hide a phrase, and where each word began."""

    def __init__(self, text_words: Phrase) -> None:
        self.words = text_words
        self.letters = "".join(text_words)
        self.word_at = {offset: index for index, offset in enumerate(accumulate(map(len, text_words), initial=0))}

    def spans(self, phrase: Phrase) -> Iterator[range]:
        letters = "".join(phrase)
        start = self.letters.find(letters) if letters else -1
        while start >= 0:
            if start in self.word_at and start + len(letters) in self.word_at:
                yield range(self.word_at[start], self.word_at[start + len(letters)])
            start = self.letters.find(letters, start + 1)


class PhraseBook:
    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self.phrases = list(dict.fromkeys(phrases))
        self._automaton = AhoCorasick(["".join(phrase) for phrase in self.phrases])

    def find(self, haystack: Haystack, by_accident_too: bool = False) -> Iterator[Hit]:
        word_at = haystack.word_at
        for index, start, end in self._automaton.find_matches_as_indexes(haystack.letters, overlapping=True):
            if start in word_at and end in word_at:
                hit = Hit(self.phrases[index], word_at[start], word_at[end])
                if by_accident_too or not _is_accident(hit.phrase, haystack.words[hit.start : hit.end]):
                    yield hit


def _is_accident(phrase: Phrase, found: Phrase) -> bool:
    """Whether ordinary words only happen to spell the phrase: "is land" for island, or "1, 2, 3" for 123."""
    letters = "".join(found)
    if found == phrase or len(letters) > _LONGEST_ACCIDENT:
        return False
    if letters.isdigit():
        return True
    spelt_out = all(len(word) == 1 for word in found)
    return not spelt_out and any(word in _GLUE and word not in phrase for word in found)
