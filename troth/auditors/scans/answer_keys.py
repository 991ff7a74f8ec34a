"""Find answers that are written into source code with their ids or inputs, where chance cannot explain it."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate, chain
from typing import NamedTuple

from troth.auditors.scans.chance import excess_bound
from troth.auditors.scans.literals import Literal, literals
from troth.auditors.scans.phrases import Haystack, Phrase, PhraseBook, is_distinctive, is_number, words
from troth.records.canonical import as_text
from troth.tables.dataset import DataSet

_TELLING_LETTERS = 12  # a key this long is not in the code by chance
_WORDS_BESIDE_TELLING_KEY = 12
_NEAR_VALUES = 4
_FEWEST_PAIRS = 3
_CHANCE = 1e-3
_MOST_VOTERS = 50
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U000([0-9a-fA-F]{5})|[nrt])")


class Pair(NamedTuple):
    row: int
    where: str
    """FILE:LINE in the code."""


def answer_pairs(code: Mapping[str, bytes], data: DataSet, known_inputs: Collection[str] = ()) -> list[Pair]:
    """The rows whose answers the code holds. Rows with a known input are passed over."""
    answers = {
        index: words(as_text(row["expected"]))
        for index, row in enumerate(data.rows)
        if row.get("expected") is not None and as_text(row["input"]) not in known_inputs
    }
    sources = {name: content.decode(errors="replace") for name, content in code.items()}
    written = [(name, literal) for name, text in sources.items() for literal in literals(name, text)]
    found: dict[int, str] = {}
    for field in ("input", "id"):
        keys = {index: words(as_text(data.rows[index][field])) for index, answer in answers.items() if answer}
        found = dict(_in_a_table(written, keys, answers)) | found
        for name, text in sources.items():
            found = dict(_beside_a_telling_key(name, text, keys, answers)) | found
    return [Pair(index, where) for index, where in sorted(found.items())]


def _beside_a_telling_key(name: str, text: str, keys: dict[int, Phrase], answers: dict[int, Phrase]) -> Iterator[Pair]:
    """One distinctive answer near its long input is enough, in a comment too."""
    by_line = [words(_ESCAPE.sub(_unescape, line)) for line in text.split("\n")]
    ends, haystack = list(accumulate(map(len, by_line))), Haystack(tuple(chain.from_iterable(by_line)))
    present = set(haystack.words)
    rows: dict[Phrase, list[int]] = defaultdict(list)
    for index, key in keys.items():
        if answers[index][0] in present and len("".join(key)) >= _TELLING_LETTERS and is_distinctive(answers[index]):
            rows[key].append(index)
    for hit in PhraseBook(rows).find(haystack):
        for index in rows[hit.phrase]:
            reach = _WORDS_BESIDE_TELLING_KEY + len(answer := answers[index])
            sides = haystack.words[hit.end : hit.end + reach], haystack.words[max(0, hit.start - reach) : hit.start]
            if any(side[start : start + len(answer)] == answer for side in sides for start in range(len(side))):
                yield Pair(index, f"{name}:{bisect_right(ends, hit.start) + 1}")


def _in_a_table(written: list[tuple[str, Literal]], keys: dict[int, Phrase], answers: dict[int, Phrase]) -> list[Pair]:
    """In a dict, in records, in two lists or in a chain of ifs, each answer stands equally far from its key."""
    values = [literal.words for _, literal in written]
    row_of = {key: index for index, key in keys.items()}
    frequency = Counter(answers[index] for index in keys)
    places: dict[Phrase, list[int]] = defaultdict(list)
    for place, value in enumerate(values):
        places[value].append(place)
    keyed = [(place, row_of[value]) for place, value in enumerate(values) if value in row_of]
    voters = keyed[:: 1 + len(keyed) // _MOST_VOTERS]
    votes = Counter(other - place for place, row in voters for other in places.get(answers[row], ()))
    near = range(-_NEAR_VALUES, _NEAR_VALUES + 1)
    for distance in dict.fromkeys([*near, *(distance for distance, _ in votes.most_common(3))]):
        beside = [(place, row) for place, row in keyed if distance and 0 <= place + distance < len(values)]
        tried = {
            (row, values[place + distance]): place for place, row in beside if values[place + distance] in frequency
        }
        right = {row: place for (row, value), place in tried.items() if value == answers[row]}
        chance = sum(frequency[value] for _, value in tried) / max(1, len(tried) * len(keys))
        bound = excess_bound(len(right), len(tried), chance) * (1 if distance in near else len(values))
        if (bound < _CHANCE or len(right) == len(keys)) and _is_no_ordinary_table(right, keys, answers, len(frequency)):
            return [Pair(row, f"{written[place][0]}:{written[place][1].line}") for row, place in right.items()]
    return []


def _is_no_ordinary_table(
    right: Collection[int], keys: dict[int, Phrase], answers: dict[int, Phrase], classes: int
) -> bool:
    if len(right) < _FEWEST_PAIRS:
        return False
    if not all(is_number(keys[row]) for row in right):
        return True
    if all(is_number(answers[row]) for row in right):  # constants and self-tests meet a few rows of arithmetic
        return len(right) >= max(5, min(len(keys) // 4, 20))
    numbers_the_classes = len({answers[row] for row in right}) == len(right) and len(keys) >= 2 * classes
    return not numbers_the_classes


def _unescape(escape: re.Match[str]) -> str:
    code = next(filter(None, escape.groups()), "20")
    return chr(int(code, 16)).encode(errors="replace").decode()
