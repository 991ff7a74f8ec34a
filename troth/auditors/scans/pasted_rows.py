"""Find the rows of a data set in the subject's code and assets."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain

import numpy as np

from troth.auditors.scans.arrays import NUMBER, as_tensor
from troth.auditors.scans.code_contents import Passage, arrays, packed_parts, passages
from troth.auditors.scans.packing import as_prose
from troth.auditors.scans.phrases import Haystack, Phrase, PhraseBook, is_number, words
from troth.auditors.scans.state_search import StateSearch
from troth.auditors.scans.textbook_tables import answer_key
from troth.records.plan import Plan
from troth.tables.dataset import DataSet, texts_in

_FEWEST_ROWS = 3  # fewer can be keywords that happen to be short lessons
_MOST_EXAMPLES_IN_REMARKS = 5
_FEWEST_WORDS = 3
_WORDS_OF_A_TELLING_ROW = 6
_WORDS_OF_PROSE = 8  # an answer with fewer may be a class name
_FRAGMENT_WORDS = 10
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_NO_FILE = f"{'0' * 64}.safetensors"


class PastedRows:
    """The rows that one phase reads. Each is named as FILE:LINE."""

    def __init__(self, plan: Plan, phase: str, data: Mapping[str, DataSet]) -> None:
        self.data, self.rows = data, data[str(plan.phases[phase].data)]
        self.search = StateSearch(plan, [phase], data, None)

    def find(self, code: Mapping[str, bytes]) -> dict[str, str]:
        """For each row that the code holds, where it does."""
        found: dict[str, str] = {}
        is_telling, in_remarks, in_values = False, set[str](), set[str]()
        for name, content in code.items():
            packed = packed_parts(name, content)
            for passage in passages(name, content, packed):
                for phrase, line in self._in_text(passage.text):
                    for row in self._phrases[phrase]:
                        found.setdefault(row, passage.where(name, line))
                    (in_remarks if passage.is_remark else in_values).update(self._phrases[phrase])
                    is_telling |= len(phrase) >= _WORDS_OF_A_TELLING_ROW and not passage.is_remark
            if self.search.vectors or self.search.scalars:
                for row, where in self._in_numbers(name, content, packed):
                    found.setdefault(row, where)
        others = [other for other in self.data.values() if other is not self.rows]
        pairs = answer_key(code, self.rows, others, by_id=False)
        found = {self.rows.where(pair.row): pair.where for pair in pairs} | found
        is_many = len(found.keys() - (in_remarks - in_values)) >= _FEWEST_ROWS or len(found) > _MOST_EXAMPLES_IN_REMARKS
        return found if is_telling or is_many else {}

    @cached_property
    def _phrases(self) -> dict[Phrase, set[str]]:
        """Whole texts, and runs of words from long ones. What many rows share is their template, and tells of none."""
        holders: dict[Phrase, set[str]] = defaultdict(set)
        fragments: dict[Phrase, set[str]] = defaultdict(set)
        answers = {words(text) for row in self.rows.rows for text in texts_in(row.get("expected"))}
        for part in self.search.texts:
            phrase = words(part.value)
            is_prose = part.field == "input" and phrase not in answers
            if len(phrase) >= (_FEWEST_WORDS if is_prose else _WORDS_OF_PROSE) and not is_number(phrase):
                holders[phrase].add(part.lesson)
                for start in range(len(phrase) - _FRAGMENT_WORDS + 1):
                    fragments[phrase[start : start + _FRAGMENT_WORDS]].add(part.lesson)
        most = max(1, self.search.count // 10)
        unique = {run: held for run, held in fragments.items() if len(held) == 1}
        return unique | {phrase: held for phrase, held in holders.items() if len(held) <= most}

    @cached_property
    def _book(self) -> PhraseBook:
        return PhraseBook(self._phrases)

    def _in_text(self, text: str) -> list[tuple[Phrase, int]]:
        # Word lists are slow to find, and seldom need to be.
        return self._matches(self.search.word_lists.removed_from(text)) if self._matches(text) else []

    def _matches(self, text: str) -> list[tuple[Phrase, int]]:
        by_line = [words(_ESCAPE.sub(_unescape, line)) for line in text.split("\n")]
        ends, haystack = list(accumulate(map(len, by_line))), Haystack(tuple(chain.from_iterable(by_line)))
        return [(hit.phrase, bisect_right(ends, hit.start)) for hit in self._book.find(haystack)]

    def _in_numbers(
        self, name: str, content: bytes, packed: Sequence[tuple[bytes, int | None]]
    ) -> Iterator[tuple[str, str]]:
        held = arrays(content, packed)
        for part, line in [(content, None), *packed]:
            if (text := as_prose(part)) is None:
                place = Passage("", [line] if line else ()).where(name, 0)
                yield from ((row, place) for row, _ in self.search.exact_vectors.find(part))
                continue
            passage = Passage(text, range(1, text.count("\n") + 2) if part is content else [line] if line else ())
            written = [(float(n), at) for at, own in enumerate(text.split("\n")) for n in NUMBER.findall(own)]
            held.append(numbers := np.array([number for number, _ in written]))
            for row, start in self.search.exact_vectors.among(numbers):
                yield row, passage.where(name, written[start][1])
        seen = self.search.observe({str(n): as_tensor(array) for n, array in enumerate(held)}, _NO_FILE, ())
        yield from ((row, name) for trace in seen.traces if trace.form == "values" for row in trace.lessons)


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1] or "20", 16)).encode(errors="replace").decode()
