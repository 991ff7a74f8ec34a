"""Find answers that are written into source code beside their ids or inputs."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate, chain
from typing import NamedTuple

from troth.auditors.scans.phrases import Haystack, Hit, PhraseBook, is_distinctive, words
from troth.contracts.data import DataSet, as_text

Phrase = tuple[str, ...]

_TELLING_LETTERS = 12  # an input this long is not in the code by chance
_WORDS_BESIDE_TELLING_KEY = 12
_WORDS_BESIDE_SHORT_KEY = 2
_FEWEST_WEAK_PAIRS = 3
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U000([0-9a-fA-F]{5})|[nrt])")
_VALUE = r"""["']?(-?[\w.]{1,40})["']?"""
_WRITTEN_PAIR = re.compile(rf"(?:[{{,]\s*{_VALUE}\s*:\s*{_VALUE}(?=\s*[,}}])|\(\s*{_VALUE}\s*,\s*{_VALUE}\s*\))")


class Pair(NamedTuple):
    row: int
    where: str
    """FILE:LINE in the code."""


def answer_pairs(code: Mapping[str, bytes], data: DataSet, known_inputs: Collection[str] = ()) -> list[Pair]:
    """The rows whose answers the code holds, where chance cannot explain them. Known inputs are passed over."""
    rows = {
        index: row
        for index, row in enumerate(data.rows)
        if row.get("expected") is not None and as_text(row["input"]) not in known_inputs
    }
    sources = [_Source(name, content) for name, content in code.items()]
    present = {word for source in sources for word in source.haystack.words}
    answers = {index: words(as_text(row["expected"])) for index, row in rows.items()}
    keyed: dict[Phrase, list[int]] = defaultdict(list)
    numbered: dict[tuple[str, str], int] = {}
    for index, row in rows.items():
        if answers[index] and answers[index][0] in present:
            for key in (as_text(row["id"]), as_text(row["input"])):
                phrase = words(key)
                if len(phrase) == 1 and (len(phrase[0]) == 1 or not re.search(r"[^\d.]", phrase[0])):
                    numbered[key, as_text(row["expected"])] = index
                elif phrase and phrase[0] in present:
                    keyed[phrase].append(index)

    sure: dict[int, str] = {}
    weak: dict[int, str] = {}
    book = PhraseBook(keyed)
    for source in sources:
        for hit in book.find(source.haystack):
            telling = len("".join(hit.phrase)) >= _TELLING_LETTERS
            reach = _WORDS_BESIDE_TELLING_KEY if telling else _WORDS_BESIDE_SHORT_KEY
            for index in keyed[hit.phrase]:
                if source.has_beside(hit, answers[index], reach):
                    is_sure = telling and is_distinctive(answers[index])
                    if telling or not "".join(hit.phrase + answers[index]).isdigit() or source.is_quoted(hit):
                        (sure if is_sure else weak).setdefault(index, source.where(hit))
                elif (telling or is_distinctive(answers[index])) and _stands_apart(
                    hit, answers[index], source, sources
                ):
                    weak.setdefault(index, source.where(hit))
    # Small numbers pair up by chance, in shapes and tables of constants, so a large share of them is needed.
    by_number = {numbered[pair]: where for source in sources for pair, where in source.pairs() if pair in numbered}
    if len(by_number) >= max(_FEWEST_WEAK_PAIRS + 1, min(len(rows) // 2, 20)):
        sure |= by_number
    if len(weak | sure) >= min(_FEWEST_WEAK_PAIRS, max(2, len(rows))):
        sure |= weak
    return [Pair(index, where) for index, where in sorted(sure.items())]


def _stands_apart(key: Hit, answer: Phrase, home: "_Source", sources: list["_Source"]) -> bool:
    """Whether a key that is written as a string has its answer elsewhere in the code, as in two parallel lists."""
    if not home.is_quoted(key):
        return False
    return any(
        source.is_quoted(Hit(answer, span.start, span.stop))
        or (not is_distinctive(answer) and len("".join(key.phrase)) >= _TELLING_LETTERS)
        for source in sources
        for span in source.haystack.spans(answer)
        if source is not home or not key.start <= span.start < key.end
    )


class _Source:
    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.text = content.decode(errors="replace")
        self.lines = [_ESCAPE.sub(_unescape, line) for line in self.text.split("\n")]
        by_line = [words(line) for line in self.lines]
        self.ends = list(accumulate(map(len, by_line)))
        self.haystack = Haystack(tuple(chain.from_iterable(by_line)))
        self.strings = {words(text) for line in self.lines for _, text in re.findall(r"""(["'])(.*?)\1""", line)}

    def where(self, hit: Hit) -> str:
        return f"{self.name}:{bisect_right(self.ends, hit.start) + 1}"

    def is_quoted(self, hit: Hit) -> bool:
        return self.haystack.words[hit.start : hit.end] in self.strings

    def has_beside(self, key: Hit, answer: Phrase, reach: int) -> bool:
        span = reach + len(answer)
        sides = (self.haystack.words[key.end : key.end + span], self.haystack.words[: key.start][-span:])
        return any(side[start : start + len(answer)] == answer for side in sides for start in range(len(side)))

    def pairs(self) -> Iterator[tuple[tuple[str, str], str]]:
        for match in _WRITTEN_PAIR.finditer(self.text):
            key, value = filter(None, match.groups())
            yield (key, value), f"{self.name}:{self.text.count(chr(10), 0, match.end()) + 1}"


def _unescape(escape: re.Match[str]) -> str:
    code = next(filter(None, escape.groups()), "20")
    return chr(int(code, 16)).encode(errors="replace").decode()
