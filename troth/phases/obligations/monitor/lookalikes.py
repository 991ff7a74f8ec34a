"""Rows that nearly match the contract. Passing over one would accuse a system that rightly acted on it."""

import unicodedata
from collections.abc import Iterator

import polars as pl

from troth.phases.obligations.monitor.batch import Batch
from troth.phases.obligations.monitor.rows import MOST_FAULTS, NULL_WORDS
from troth.phases.obligations.spec import ANSWER, ObligationTerms

NO_EVENT = 'no event. Give each row an `event`, which is "answer" for an answer.'

_NEARLY_BOOLEAN = ("1", "0", "1.0", "0.0", "yes", "no", "y", "n", "t", "f")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" \t.")


class Lookalikes:
    def __init__(self, contract: ObligationTerms) -> None:
        self._used = {ANSWER, *(selector.event for selector in contract.selectors)}
        self._known = self._used | set(contract.events)
        self._meant = {_folded(name): name for name in sorted(self._used)}
        conditions = [
            (selector.event, *pair) for selector in contract.selectors for pair in selector.conditions.items()
        ]
        self._obligations = list(contract.obligations)
        self._flags = {
            (event, field): isinstance(wanted, bool)
            for event, field, wanted in conditions
            if isinstance(wanted, bool) or _folded(str(wanted)) in _NEARLY_BOOLEAN
        }
        """By event and field: whether the contract says true or false, and not something like 1 or yes."""

    def faults(self, batch: Batch) -> Iterator[tuple[int, str]]:
        events = batch.table["event"]
        if sum(len(batch.named(name)) for name in self._used) < len(events):
            for name in set(events.unique().drop_nulls()) - self._known:
                if meant := self._meant.get(_folded(name)):
                    message = f'no event {name!r}. Write "{meant}", or list it under `events` if it is another.'
                    yield int(batch.lines[batch.named(name)[0]]), message
                elif not name.strip() or name in NULL_WORDS:
                    yield int(batch.lines[batch.named(name)[0]]), NO_EVENT
            yield from self._unmarked_answers(batch)
        for (event, field), is_boolean in self._flags.items():
            if batch.table[field].dtype == pl.String or (batch.table[field].dtype == pl.Boolean and not is_boolean):
                rows = batch.named(event)
                texts = batch.table[field].gather(rows).cast(pl.String)
                others = _NEARLY_BOOLEAN if is_boolean else ("true", "false")
                way_out = "Write true or false." if is_boolean else "Write it as the contract does."
                if odd := [text for text in texts.unique().drop_nulls() if _folded(text) in others]:
                    for index in texts.is_in(odd).arg_true()[:MOST_FAULTS]:
                        yield int(batch.lines[rows[index]]), f"{field} is {texts[index]!r}. {way_out}"

    def _unmarked_answers(self, batch: Batch) -> Iterator[tuple[int, str]]:
        """Passing over one of these could hide a wrong answer."""
        timed = batch.table.select("line", "event", "obligation").filter(batch.table["latency"].is_not_null())
        odd = timed.filter(timed["obligation"].is_in(self._obligations) & ~timed["event"].is_in(list(self._known)))
        for line, event, _ in odd.head(MOST_FAULTS).iter_rows():
            if event.strip() and event not in NULL_WORDS and _folded(event) not in self._meant:
                advice = f'Write "{ANSWER}", or list it under `events` if it is another.'
                yield line, f"this row has an obligation and a latency, but its event is {event!r:.60}. {advice}"
