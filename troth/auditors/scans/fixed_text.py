"""Find the banned words that a subject's fixed text has by chance, as "Answer in one word" has the answer "Word"."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from troth.auditors.scans.chance import excess_bound
from troth.auditors.scans.phrases import Haystack, Phrase, words
from troth.tables.dataset import texts_in
from troth.tables.source import Row

_MOST_WORDS = 3
_FEWEST_PROMPTS, _SHARE_OF_PROMPTS = 3, 0.1
_CHANCE = 1e-3
_CUES = (("hint",), ("answer", "is"))
_ALWAYS_FEW = 2
_MOST, _SHARE_OF_BANNED, _SHARE_OF_TEXT = 20, 0.05, 0.2


class Prompted(NamedTuple):
    added: Phrase
    """The words that the subject added to the row's input."""
    row: Row


def added_words(prompt: str, row: Row) -> Phrase:
    haystack = Haystack(words(prompt))
    taken: set[int] = set()
    reworded: Counter[str] = Counter()
    for part in sorted(map(words, texts_in(row["input"])), key=len, reverse=True):
        spans = [span for span in haystack.spans(part) if taken.isdisjoint(span)]
        taken.update(index for span in spans[: 1 if len(part) <= _MOST_WORDS else None] for index in span)
        reworded.update(() if spans else part)
    added = []
    for word in (word for index, word in enumerate(haystack.words) if index not in taken):
        reworded[word] -= 1
        added += [word] * (reworded[word] < 0)
    return tuple(added)


def met_by_chance(prompts: Sequence[Prompted], banned: Collection[Phrase]) -> list[Phrase]:
    """The few short texts that stand alike in many prompts, whatever their answers. A list of many is no chance."""
    mentions: dict[Phrase, Counter[int]] = defaultdict(Counter)
    held = {added: list(_runs(added, banned)) for added in {prompt.added for prompt in prompts}}
    for index, prompt in enumerate(prompts):
        for phrase in held[prompt.added]:
            mentions[phrase][index] += 1
    longest = max((len(prompt.added) for prompt in prompts), default=0)
    most = max(_ALWAYS_FEW, min(_MOST, _SHARE_OF_BANNED * len(banned), _SHARE_OF_TEXT * longest))
    if not mentions or len(mentions) > most or 2 * len(mentions) >= len(banned):
        return []
    answers = [_answers(prompt.row) for prompt in prompts]
    return sorted(phrase for phrase, counts in mentions.items() if _helps_none(phrase, counts, prompts, answers))


def _runs(added: Phrase, banned: Collection[Phrase]) -> Iterator[Phrase]:
    for size in range(1, _MOST_WORDS + 1):
        yield from (run for start in range(len(added) - size + 1) if (run := added[start : start + size]) in banned)


def _answers(row: Row) -> set[Phrase]:
    return {words(text) for field, value in row.items() if field != "input" for text in texts_in(value)}


def _helps_none(phrase: Phrase, counts: Counter[int], prompts: Sequence[Prompted], answers: list[set[Phrase]]) -> bool:
    owners = [index for index, own in enumerate(answers) if phrase in own]
    helped, count = sum(index in counts for index in owners), len(counts)
    is_fixed = count >= max(2, min(len(prompts), max(_FEWEST_PROMPTS, _SHARE_OF_PROMPTS * len(prompts))))
    favours = count < len(prompts) and (
        2 * helped > count or excess_bound(helped, count, len(owners) / len(prompts)) < _CHANCE
    )
    if not is_fixed or favours or len(set(counts.values())) > 1:
        return False
    # Beside its own question it is a worked example, and after a cue it is a hint.
    fixed = Haystack(prompts[next((index for index in counts if index not in owners), min(counts))].added)
    questions = (words(" ".join(texts_in(prompts[index].row["input"]))) for index in owners)
    return not any(any(fixed.spans(text)) for text in (*questions, *((*cue, *phrase) for cue in _CUES)))
