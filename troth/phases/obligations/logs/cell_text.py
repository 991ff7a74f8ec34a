"""Values as a table holds them, where one column of text serves for numbers, lists and null."""

import ast
import json

import polars as pl

from troth.phases.obligations.monitor.rows import NAN, NULL_WORDS, UNTYPED
from troth.phases.obligations.monitor.series import list_in
from troth.phases.obligations.spec import ANSWER, ObligationTerms

_NAN_WORDS = (NAN, "nan")
_WORD_LENGTHS = [len(word) for word in (*NULL_WORDS, *_NAN_WORDS)]


def order_as_json(text: str) -> str | None:
    """From JSON, or from a list as Python prints it, which is what pandas writes. None if it is no list."""
    if list_in(text) is not None:
        return text
    try:
        items = ast.literal_eval(text)
        return json.dumps(items, ensure_ascii=False) if isinstance(items, list | tuple) else None
    except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
        return None


def answers(contract: ObligationTerms, *kinds: str) -> pl.Expr:
    """The rows that answer an obligation with one of these fidelities."""
    return _answers_to([name for name, each in contract.obligations.items() if each.fidelity.kind in kinds])


def is_verbatim(contract: ObligationTerms) -> pl.Expr:
    """The rows whose value is kept as it is written."""
    return _rows_of(contract, [name for name, each in contract.obligations.items() if each.fidelity.kind == "verbatim"])


def with_nulls(raw: pl.DataFrame, contract: ObligationTerms) -> pl.DataFrame:
    """A word for null is null, unless it is verbatim or a listed mode. NaN in an event is a missing sample."""
    value, latency = pl.col("value"), pl.col("latency")
    words = (*NULL_WORDS, *_NAN_WORDS)
    short = raw["value"].filter(raw["value"].str.len_bytes().is_between(min(_WORD_LENGTHS), max(_WORD_LENGTHS)))
    for word in (word for word in words if (short == word).any()):
        listing = [name for name, each in contract.obligations.items() if word in each.fidelity.categories]
        is_text = is_verbatim(contract) | _rows_of(contract, listing)
        if word in _NAN_WORDS:
            is_text |= pl.col("event") == ANSWER
        raw = raw.with_columns(pl.when((value != word) | is_text).then(value))
    if raw["latency"].dtype == pl.String:
        raw = raw.with_columns(pl.when(~latency.is_in(NULL_WORDS)).then(latency))
    return raw.hstack([pl.Series(UNTYPED, dtype=pl.Null).extend_constant(None, raw.height)])


def _answers_to(names: list[str]) -> pl.Expr:
    return pl.col("event").eq_missing(ANSWER) & pl.col("obligation").is_in(names).fill_null(False)


def _rows_of(contract: ObligationTerms, names: list[str]) -> pl.Expr:
    """The updates and the answers of these obligations."""
    events = [contract.obligations[name].update.event for name in names]
    return pl.col("event").is_in(events).fill_null(False) | _answers_to(names)
