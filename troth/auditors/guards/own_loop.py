"""What the guards make of a caller's own loop, where nobody says which item a prompt is for."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from troth.auditors.scans.bans import Ban
from troth.auditors.scans.phrases import Haystack, Phrase, words
from troth.records.watched_modules import Allowance, ModuleObservation
from troth.tables.dataset import DataSet, texts_in


class PromptScan:
    def __init__(self, ban: Ban, data: Iterable[DataSet], frame: Sequence[str]) -> None:
        self.ban, self.data, self.frame = ban, list(data), [words(text) for text in frame]

    @cached_property
    def _inputs(self) -> set[tuple[Phrase, ...]]:
        return {tuple(map(words, texts_in(row["input"]))) for data in self.data for row in data.rows}

    def leaks(self, received: str) -> Iterator[str]:
        """An input of the data that stands whole in the prompt is taken for the item's own."""
        if self.ban.find(received, [], self.frame):
            haystack = Haystack(words(received))
            present = (
                input_parts for input_parts in self._inputs if all(any(haystack.spans(part)) for part in input_parts)
            )
            if banned := self.ban.find(
                received, sorted({part for input_parts in present for part in input_parts}), self.frame
            ):
                yield f'banned text reached the model: "{banned.text:.80}", {banned.source} at {banned.where}.'


def unseen_resets(allowance: Allowance | None, seen: ModuleObservation) -> Iterator[str]:
    if allowance and allowance.reset_every and seen.digests and not seen.resets:
        yield "the contract owes resets, and none was seen before a pass. Call was_reset() on the guard after each."
