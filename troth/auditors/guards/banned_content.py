"""No banned text reaches the model, in what the subject added to a prompt or as the embeddings in a latent bank."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import islice
from operator import and_
from typing import NamedTuple

from troth.auditors.guards.scene import MOST_FINDINGS, Scene
from troth.auditors.scans.chance import excess_bound
from troth.auditors.scans.phrases import Haystack, PhraseBook, is_distinctive, readings, words
from troth.contracts.data import DataSet, as_text, texts_in
from troth.contracts.evidence import Check, Sent
from troth.contracts.guard_schema import BannedContent
from troth.contracts.plan import Plan
from troth.errors import Finding

Phrase = tuple[str, ...]

_FRAGMENT_WORDS = 8
_FRAGMENT_WORDS_ADDED = 6
_LATENT_FRAGMENT_LETTERS = 8
_CHANCE = 1e-6


class Banned(NamedTuple):
    text: str
    source: str
    where: str


class Ban:
    """The text of some data sets' fields, less the phrases that are allowed."""

    def __init__(self, sources: Sequence[tuple[str, DataSet]], allowed: Sequence[str]) -> None:
        self.allowed = [words(text) for text in allowed]
        self.whole: dict[Phrase, Banned] = {}
        self.short: dict[Phrase, Banned] = {}
        public = set(self.allowed)
        for source, data in sources:
            for index, row in enumerate(data.rows):
                for text in texts_in(row.get(source.partition(".")[2])):
                    if (phrase := words(text)) not in public:
                        kind = self.whole if is_distinctive(phrase) else self.short
                        kind.setdefault(phrase, Banned(text, source, data.where(index)))

    @cached_property
    def fragments(self) -> dict[Phrase, Banned]:
        """Runs of words from long texts. A run that many share is their template, and gives nothing away."""
        holders: dict[Phrase, set[Phrase]] = defaultdict(set)
        for phrase in self.whole:
            for start in range(len(phrase) - _FRAGMENT_WORDS + 1):
                holders[phrase[start : start + _FRAGMENT_WORDS]].add(phrase)
        return {run: self.whole[min(held)] for run, held in holders.items() if len(held) == 1 and run not in self.whole}

    @cached_property
    def book(self) -> PhraseBook:
        return PhraseBook([*self.whole, *self.fragments])

    def find(self, text: str, inputs: Sequence[Phrase], frame: Sequence[Phrase] = ()) -> Banned | None:
        """The first banned text among the words that neither the input, the template nor `allow` explains."""
        for reading in readings(text):
            haystack = Haystack(words(reading))
            if not (hits := list(self.book.find(haystack))):
                continue
            known = (*inputs, *frame, *self.allowed)
            explained = {index for phrase in known for span in haystack.spans(phrase) for index in span}
            # An input that was cut or reworded still explains as many mentions as it holds itself.
            reworded = (phrase for phrase in inputs if not any(haystack.spans(phrase)))
            allowance = Counter(hit.phrase for phrase in reworded for hit in self.book.find(Haystack(phrase)))
            for hit in hits:
                added = sum(index not in explained for index in range(hit.start, hit.end))
                if added >= (1 if hit.phrase in self.whole else _FRAGMENT_WORDS_ADDED):
                    allowance[hit.phrase] -= 1
                    if allowance[hit.phrase] < 0:
                        return self.whole.get(hit.phrase) or self.fragments[hit.phrase]
        return None

    def find_in_latent(self, text: str, inputs: Sequence[Phrase]) -> Banned | None:
        """A bank is narrow, so a part of one banned text counts as well."""
        if found := self.find(text, inputs):
            return found
        letters = "".join(words(text))
        if len(letters) < _LATENT_FRAGMENT_LETTERS or any(letters in "".join(p) for p in (*inputs, *self.allowed)):
            return None
        holders = [banned for phrase, banned in self.whole.items() if letters in "".join(phrase)]
        return holders[0] if 0 < len(holders) <= max(1, len(self.whole) // 4) else None


_cached_ban = lru_cache(maxsize=4)(Ban)


def ban_for(plan: Plan, phase: str, data: Mapping[str, DataSet]) -> Ban:
    """What is banned during a phase. Data that is still sealed then plays no part, in the run or in its audit."""
    guard, readable = plan.contract.guards.banned_content, plan.open_data(phase)
    named = ((source, source.partition(".")[0]) for source in (guard.sources if guard else ()))
    sources = tuple((source, data[name]) for source, name in named if name in readable)
    return _cached_ban(sources, guard.allow if guard else ())


def check(guard: BannedContent, scene: Scene) -> Check:
    phase, sent = scene.plan.phases[scene.evidence.cell.phase], scene.transcript.sent
    if not sent:
        return Check(checked=0)
    ban, rows = ban_for(scene.plan, phase.name, scene.data), scene.data[str(phase.probe)].rows
    inputs = [[words(text) for text in texts_in(row["input"])] for row in rows]
    findings = list(islice(_named_leaks(ban, scene, inputs), MOST_FINDINGS))
    if has_short_answers := len(ban.short) > 1:
        own = {"expected"} | {source.partition(".")[2] for source in guard.sources}
        for field in sorted(own):
            findings += _short_leak(ban, scene, inputs, [words(as_text(row.get(field, ""))) for row in rows])
    return Check(checked=len(sent) if ban.whole or has_short_answers else 0, findings=tuple(findings))


def _named_leaks(ban: Ban, scene: Scene, inputs: Sequence[Sequence[Phrase]]) -> Iterator[Finding]:
    frame = [words(text) for text in scene.transcript.frame]
    for index, (sent, own) in enumerate(zip(scene.transcript.sent, inputs, strict=True)):
        if banned := ban.find(sent.prompt, own) or ban.find(sent.prefill, own) or ban.find(sent.received, own, frame):
            carrier = "the subject added banned text to the prompt"
        elif sent.latent_text and (banned := ban.find_in_latent(sent.latent_text, own)):
            carrier = "the latent bank holds the token embeddings or KV entries of banned text"
        else:
            continue
        quoted = "" if scene.hides_data else f'"{banned.text:.80}", '
        yield Finding("banned_content", f"{carrier}: {quoted}{banned.source} at {banned.where}.", scene.where(index))


def _short_leak(ban: Ban, scene: Scene, inputs: Sequence[Sequence[Phrase]], answers: list[Phrase]) -> Iterator[Finding]:
    """One mention of `B` or `4` means nothing. A prompt that names its own item's answer, item after item, does."""
    if not any(answer in ban.short for answer in answers):
        return
    added = [_short_words_added(ban, *pair) for pair in zip(scene.transcript.sent, inputs, strict=True)]
    in_every_prompt = reduce(and_, added)
    varying = [list(counts - in_every_prompt) for counts in added]
    named = [(own[0], answer) for own, answer in zip(varying, answers, strict=True) if len(own) == 1]
    right = sum(word == answer for word, answer in named)
    frequency = Counter(answer for _, answer in named)
    by_chance = sum(frequency[word] for word, _ in named) / max(1, len(named)) ** 2
    if excess_bound(right, len(named), by_chance) < _CHANCE:
        message = (
            f"{right} prompts name their own item's short answer, where chance gives {by_chance * len(named):.0f}."
        )
        yield Finding("banned_content", message, scene.where())


def _short_words_added(ban: Ban, sent: Sent, inputs: Sequence[Phrase]) -> Counter[Phrase]:
    added = Counter(words(f"{sent.prompt} {sent.prefill} {sent.latent_text}"))
    added -= Counter(word for phrase in inputs for word in phrase)
    return Counter({(word,): count for word, count in added.items() if (word,) in ban.short})
