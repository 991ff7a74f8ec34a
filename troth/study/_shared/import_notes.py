"""The account of an import, as commands print it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from troth.phases.imports.matching import ImportSummary
from troth.study.outcome import Outcome

_MOST_LINES = 30


def with_accounts(outcome: Outcome, accounts: Iterable[ImportSummary], ahead: bool = False) -> Outcome:
    """`ahead` is for readings that are not on record, whose deviations are still to come."""
    if not (accounts := list(accounts)):
        return outcome
    notes = [note for account in accounts for note in _notes(account)]
    notes += [f"It would be a deviation that {own.message}" for each in accounts if ahead for own in each.deviations]
    details = {account.phase: _details(account) for account in accounts}
    return replace(
        outcome, notes=tuple(dict.fromkeys([*outcome.notes, *notes])), details={**outcome.details, "imports": details}
    )


def _notes(account: ImportSummary) -> Iterator[str]:
    yield account.tally
    if not account.lines:
        yield "If runs have been made, `troth try` reads them. `from`, `experiment` and `task` must be spelt exactly."
    left_out = [line for line in account.lines if line.fate != "counted"]
    for line in left_out[:_MOST_LINES]:
        yield f"{line.run.name} is {line.outcome}."
    if len(left_out) > _MOST_LINES:
        yield f"And {len(left_out) - _MOST_LINES:,} more, which --json lists."
    yield from account.waits


def _details(account: ImportSummary) -> dict[str, Any]:
    runs = [
        {"run": own.run.name, "cell": own.cell and str(own.cell), "fate": own.fate, "reason": own.reason}
        for own in account.lines
    ]
    return {"runs": runs, "waits_for": account.waits}
