"""Tell a list of words or n-grams from the text that it was counted from.

A list in order of first appearance or of frequency keeps runs of a lesson's words. What sets it apart from text is that
no entry comes twice, and that whole lessons make up little of it.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from troth.auditors.scans.phrases import Haystack, PhraseBook, words

FEWEST_ENTRIES = 8
_LONGEST_N_GRAM = 5
_DISTINCT_SHARE = 0.9
_SHARE_IN_PHRASES, _SHARE_IN_ALL = 0.5, 0.8
_KEY = re.compile(r"""(?<=["'])[^"'\x00-\x1f]{1,80}(?=["']:)""")
# An entry ends at a line's end, at padding or at a delimiter. Failing that it ends at a comma too.
_ENTRIES = (re.compile(r"[^\x00-\x1f|\"]+"), re.compile(r"[^\x00-\x1f|\",;]+"))


class WordLists:
    def __init__(self, texts: Iterable[str]) -> None:
        """`texts` are those of the lessons."""
        self._whole = {phrase for text in texts if (phrase := words(text))}
        self._book = PhraseBook(sorted(self._whole))
        self._letters = "\n".join(map("".join, self._book.phrases))

    def removed_from(self, text: str) -> str:
        """The text with spaces for the entries of each word list in it, so that all else keeps its place."""
        text = _KEY.sub(self._without_n_gram, text)
        for pattern in _ENTRIES:
            if longest := self._longest_entry(pattern.findall(text)):
                text = pattern.sub(partial(_blank, longest), text)
        return _ENTRIES[0].sub(lambda line: self._without_spaced_list(line[0]), text)

    def _without_n_gram(self, key: re.Match[str]) -> str:
        """A table of counts, as a Markov chain keeps, has the same word under many keys, and so is no list."""
        phrase = words(key[0])
        holds_a_lesson = phrase in self._whole or any(
            hit.end - hit.start > 1 for hit in self._book.find(Haystack(phrase))
        )
        return key[0] if holds_a_lesson or len(key[0].split()) > _LONGEST_N_GRAM else " " * len(key[0])

    def _without_spaced_list(self, line: str) -> str:
        return " " * len(line) if self._longest_entry(line.split()) else line

    def _longest_entry(self, pieces: Sequence[str]) -> int:
        """In words, if these are a word list. Otherwise 0. The counts and indices beside the entries play no part."""
        if len(pieces) < FEWEST_ENTRIES:
            return 0
        entries = [piece for piece in pieces if any(map(str.isalpha, piece)) and len(piece.split()) <= _LONGEST_N_GRAM]
        if not entries or len(set(entries)) < _DISTINCT_SHARE * len(entries):
            return 0
        whole = Haystack(words(" ".join(pieces)))
        middle = len(whole.letters) // 2
        is_cut_from_a_lesson = whole.letters[:middle] in self._letters or whole.letters[middle:] in self._letters
        if is_cut_from_a_lesson or any(map(self._is_mostly_lessons, (whole, Haystack(words(" ".join(entries)))))):
            return 0
        return max((len(entry.split()) for entry in entries if words(entry) not in self._whole), default=0)

    def _is_mostly_lessons(self, haystack: Haystack) -> bool:
        spans = [range(hit.start, hit.end) for hit in self._book.find(haystack)]
        return is_mostly_covered(len(haystack.words), spans)


def is_mostly_covered(length: int, lessons: Sequence[range]) -> bool:
    """A vocabulary has the one-word answers among its words, so those count only if they are nearly all of it."""
    in_phrases = {place for span in lessons if len(span) > 1 for place in span}
    in_any = {place for span in lessons for place in span}
    return max(len(in_phrases) / _SHARE_IN_PHRASES, len(in_any) / _SHARE_IN_ALL) >= length


def _blank(longest: int, entry: re.Match[str]) -> str:
    return " " * len(entry[0]) if len(entry[0].split()) <= longest else entry[0]
