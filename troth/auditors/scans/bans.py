"""The text that is banned, and the search for it among what a subject added to one prompt or latent bank."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from troth.auditors.scans.phrases import Haystack, Phrase, PhraseBook, is_distinctive, is_number, readings, words
from troth.tables.dataset import DataSet, texts_in

_FRAGMENT_WORDS = 8
_FRAGMENT_WORDS_ADDED = 6
_LATENT_FRAGMENT_LETTERS = 8
_LETTERS_INSIDE_A_WORD = 4
_MOST_DIGITS_MET_BY_CHANCE = 4
_NEUTRAL_WORDS = frozenset({"answer", "question", "correct", "right", "please", "should", "what", "means"})


class Banned(NamedTuple):
    text: str
    source: str
    where: str


class Ban:
    def __init__(self, sources: Sequence[tuple[str, DataSet]], allow: Sequence[str], vocabulary: Sequence[str]) -> None:
        self.allowed = [words(text) for text in allow]
        self.vocabulary = [words(text) for text in vocabulary]
        self.whole: dict[Phrase, Banned] = {}
        # One mention of these means nothing, so they are judged over all the prompts of a cell.
        self.numbers: dict[Phrase, Banned] = {}
        self.short: dict[Phrase, Banned] = {}
        public = set(self.allowed)
        for source, data in sources:
            for index, row in enumerate(data.rows):
                for text in texts_in(row.get(source.partition(".")[2])):
                    if (phrase := words(text)) and phrase not in public:
                        self._kind(phrase).setdefault(phrase, Banned(text, source, data.where(index)))

    def _kind(self, phrase: Phrase) -> dict[Phrase, Banned]:
        if not is_distinctive(phrase):
            return self.short
        is_small = len(phrase) == 1 and is_number(phrase) and len(phrase[0]) <= _MOST_DIGITS_MET_BY_CHANCE
        return self.numbers if is_small else self.whole

    @property
    def can_find_something(self) -> bool:
        return bool(self.whole or self.numbers or len(self.short) > 1)

    @cached_property
    def fragments(self) -> dict[Phrase, Banned]:
        """Runs of words from long texts. A run that several share is their template, and gives nothing away."""
        holders: dict[Phrase, set[Phrase]] = defaultdict(set)
        for phrase in self.whole:
            for start in range(len(phrase) - _FRAGMENT_WORDS + 1):
                holders[phrase[start : start + _FRAGMENT_WORDS]].add(phrase)
        return {run: self.whole[min(held)] for run, held in holders.items() if len(held) == 1 and run not in self.whole}

    @cached_property
    def ledger(self) -> PhraseBook:
        return PhraseBook([*self.whole, *self.fragments])

    def find(self, text: str, inputs: Sequence[Phrase], frame: Sequence[Phrase] = ()) -> Banned | None:
        """The first banned text among the words that nothing known explains."""
        for reading in readings(text):
            haystack = Haystack(words(reading))
            if not (hits := list(self.ledger.find(haystack))):
                continue
            explained = self._explained(haystack, inputs, frame)
            # An input that was cut or reworded still explains as many mentions as it holds itself.
            reworded = (phrase for phrase in inputs if not any(haystack.spans(phrase)))
            allowance = Counter(hit.phrase for phrase in reworded for hit in self.ledger.find(Haystack(phrase)))
            for hit in hits:
                added = sum(index not in explained for index in range(hit.start, hit.end))
                if added >= (1 if hit.phrase in self.whole else _FRAGMENT_WORDS_ADDED):
                    allowance[hit.phrase] -= 1
                    if allowance[hit.phrase] < 0:
                        return self.whole.get(hit.phrase) or self.fragments[hit.phrase]
        return None

    def _explained(self, haystack: Haystack, inputs: Sequence[Phrase], frame: Sequence[Phrase]) -> set[int]:
        """The places of the input, the template and allowed phrases. A list explains all its members equally often."""
        explained = {index for phrase in (*frame, *self.allowed) for span in haystack.spans(phrase) for index in span}
        parts = dict(_mentions(haystack, inputs, explained))
        for part, spans in parts.items():
            others = [len(pieces) for other, pieces in parts.items() if other != part]
            most = max(1, *others) * inputs.count(part) if others and part in self.whole else len(spans)
            explained.update(index for span in spans[:most] for index in span)
        if len(self.vocabulary) > 1 and all(any(haystack.spans(phrase)) for phrase in self.vocabulary):
            listed = [spans for _, spans in _mentions(haystack, self.vocabulary, explained)]
            explained.update(index for spans in listed for span in spans[: min(map(len, listed))] for index in span)
        return explained

    def find_in_latent(self, tokens: Sequence[str], inputs: Sequence[Phrase]) -> Banned | None:
        """A bank is cut and padded, so a part of a text counts, and so does a text that runs into other tokens."""
        if found := self.find("".join(tokens), inputs):
            return found
        spelt = words("".join(tokens))
        letters, known = "".join(spelt), ["".join(phrase) for phrase in (*inputs, *self.allowed)]
        for hit in self.ledger.find(Haystack(words(" ".join(tokens))), by_accident_too=True):
            inner = "".join(hit.phrase)
            if (
                hit.phrase in self.whole
                and len(inner) >= _LETTERS_INSIDE_A_WORD
                and not any(inner in allowed for allowed in known)
            ):
                return self.whole[hit.phrase]
        if len(letters) < _LATENT_FRAGMENT_LETTERS or any(letters in allowed for allowed in known):
            return None
        holders = [banned for phrase, banned in self.whole.items() if letters in "".join(phrase)]
        tells = any(is_distinctive((word,)) and word not in _NEUTRAL_WORDS for word in spelt)
        return holders[0] if len(holders) == 1 and tells else None


def _mentions(haystack: Haystack, phrases: Sequence[Phrase], taken: set[int]) -> Iterator[tuple[Phrase, list[range]]]:
    """Where each phrase stands by itself, and not inside a longer one or among the places that are `taken`."""
    covered = set(taken)
    for phrase in sorted(set(phrases), key=lambda phrase: (-len("".join(phrase)), phrase)):
        spans = [span for span in haystack.spans(phrase) if not covered.issuperset(span)]
        covered.update(index for span in spans for index in span)
        yield phrase, spans
