"""A CSV log, as people and spreadsheets save it."""

from collections.abc import Iterator
from io import BufferedReader
from itertools import chain

import polars as pl

from troth.phases.obligations.logs.cell_text import answers, is_verbatim, order_as_json, with_nulls
from troth.phases.obligations.logs.sheet_times import SheetTimes
from troth.phases.obligations.monitor.rows import MOST_FAULTS, refuse, typed
from troth.phases.obligations.spec import ANSWER, LOG_COLUMNS, ObligationTerms
from troth.records import limits
from troth.tables.csv import from_line
from troth.tables.csv_records import Dialect, quoting_faults, split_records
from troth.tables.header import MOST_TITLE_LINES, Header, find_header
from troth.tables.source import TableSource
from troth.tables.text import decoded_pieces

CHUNK_BYTES = 2**20

_NO_HEADER = 'no header has the columns "t" and "event". Give a table that has them, JSON or Parquet.'


def source_of(content: bytes, log: str) -> TableSource:
    return TableSource(content, log, lambda names: "t" in names and "event" in names, _NO_HEADER, code="log")


def tables(stream: BufferedReader, log: str, contract: ObligationTerms) -> Iterator[pl.DataFrame]:
    source = source_of(b"", log)
    pieces, start = decoded_pieces(stream, CHUNK_BYTES, source), ""
    for piece in pieces:
        start = (start + piece).removeprefix("\ufeff")
        if start.count("\n") > MOST_TITLE_LINES or len(start) > limits.LINE_BYTES:
            break
    if (header := find_header(source, start)) is None:
        raise source.refusal(_NO_HEADER, 1)
    reader = CellLog(log, contract, header)
    for records in reader.records(chain([from_line(start, header.line + 1)], pieces)):
        refuse(log, quoting_faults(records, reader.dialect, len(header.names)).items())
        yield reader.table(records)


class CellLog:
    """A log whose cells are text under a header."""

    def __init__(self, log: str, contract: ObligationTerms, header: Header) -> None:
        self.log, self.contract, self.first_line = log, contract, header.line + 1
        self.header = [name.casefold() for name in header.names]
        self.width = max(index for index, name in enumerate(self.header) if name) + 1
        has_verbatim = any(each.fidelity.kind == "verbatim" for each in contract.obligations.values())
        self.dialect = Dialect(header.delimiter, keeps_spaces=has_verbatim)
        self.has_decimal_commas, self.times = False, SheetTimes(log)
        self.names = (*LOG_COLUMNS, *contract.fields)
        repeated = [name for name in self.names if self.header.count(name.casefold()) > 1]
        refuse(log, [(header.line, f'two columns are named "{name}".') for name in repeated])

    def records(self, pieces: Iterator[str]) -> Iterator[pl.DataFrame]:
        """Whole records, a piece at a time. A quote that is still open waits for the next piece."""
        line, rest = self.first_line, ""
        for piece in pieces:
            text = rest + piece
            end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
            rest = text[end:]
            if end:
                records = split_records(text[:end], self.dialect, line)
                whole = next(iter((~records["is_valid"]).arg_true()), records.height)
                rest = "".join(f"{record}\n" for record in records["record"][whole:]) + rest
                if whole:
                    yield records.head(whole)
                    line = records["last_line"][whole - 1] + 1
            if len(rest) > limits.LINE_BYTES:
                refuse(self.log, [(line, f"over the limit of {limits.LINE_BYTES:,} bytes. Close each quote.")])
        if rest.strip():
            records = split_records(rest, self.dialect, line)
            cells = records["cells"][-1]
            if records["is_valid"].all() and rest[-1] != "\r" and len(cells) < self.width and "".join(cells).strip():
                message = f"the log ends after {len(cells)} of this row's {self.width} values. Finish or remove it."
                refuse(self.log, [(records["line"][-1], message)])
            yield records

    def table(self, records: pl.DataFrame) -> pl.DataFrame:
        """From the columns `line` and `cells`. A short row has left out its empty cells."""
        records = self._with_times_joined(records)
        refuse(self.log, self._overflows(records))
        raw = records.select("line", *(self._cell(name).alias(name) for name in self.names))
        trimmed = pl.col(self.names).str.strip_chars()
        written = raw["value"]
        raw = raw.with_columns(pl.when(trimmed != "").then(trimmed).name.keep())
        raw = self._with_decimal_points(raw)
        if self.dialect.keeps_spaces:
            exact = pl.when(pl.lit(written) != "").then(written)
            raw = raw.with_columns(value=pl.when(is_verbatim(self.contract)).then(exact).otherwise("value"))
        is_header = pl.col("t").is_in(["t", "T"]) & pl.col("event").is_in(["event", "Event", "EVENT"])
        raw = raw.filter(pl.any_horizontal(pl.col(self.names).is_not_null()), ~is_header.fill_null(False))
        raw = self._with_answers_checked(with_nulls(raw, self.contract))
        return typed(self.times.in_iso(raw), raw["line"], self.log)

    def _cell(self, name: str) -> pl.Expr:
        if name.casefold() not in self.header:
            return pl.lit(None, pl.String)
        return pl.col("cells").list.get(self.header.index(name.casefold()), null_on_oob=True)

    def _with_times_joined(self, records: pl.DataFrame) -> pl.DataFrame:
        """Python's logging writes 10:00:00,123 with no quotes, so the milliseconds stand under `event`."""
        place, cells = self.header.index("t"), pl.col("cells").list
        if self.dialect.delimiter != "," or self.header[place + 1 : place + 2] != ["event"]:
            return records
        t, fraction, event = (cells.get(place + step, null_on_oob=True) for step in range(3))
        known = [ANSWER, *(selector.event for selector in self.contract.selectors)]
        is_split = t.str.contains(r":\d\d:\d\d$") & fraction.str.contains(r"^\d{3}$")
        is_split &= event.str.strip_chars().is_in(known) | (cells.len() > len(self.header))
        if not records.select(t.str.contains(":", literal=True).any()).item():
            return records
        joined = pl.concat_list(cells.head(place), t + "." + fraction, cells.slice(place + 2))
        return records.with_columns(cells=pl.when(is_split).then(joined).otherwise("cells"))

    def _with_decimal_points(self, raw: pl.DataFrame) -> pl.DataFrame:
        """A time or a latency such as 0,004 or 12,5 shows that the log has decimal commas. 1,234 alone does not."""
        if self.dialect.delimiter != "," and not self.has_decimal_commas:
            seconds = pl.concat([raw["t"], raw["latency"]])
            self.has_decimal_commas = seconds.str.contains(r"^(0,\d+|\d+,(\d\d?|\d{4,})|\d{4,},\d+)$").any()
        if not self.has_decimal_commas:
            return raw
        return raw.with_columns(pl.col(self.names).str.replace(r"^(-?\d+),(\d+([eE][-+]?\d+)?)$", "$1.$2"))

    def _overflows(self, records: pl.DataFrame) -> Iterator[tuple[int, str]]:
        cells = pl.col("cells").list
        long = records.filter(cells.len() > len(self.header))
        long = long.filter(cells.slice(len(self.header)).list.join("").str.strip_chars() != "")
        for line, count in long.select("line", cells.len()).head(MOST_FAULTS).iter_rows():
            advice = f"Quote one that holds {self.dialect.delimiter!r}."
            yield line, f"{count} values stand under {self.width} columns. {advice}"

    def _with_answers_checked(self, raw: pl.DataFrame) -> pl.DataFrame:
        """A cell that a spreadsheet spelled another way must not pass for a wrong answer."""
        value, is_order = pl.col("value"), answers(self.contract, "order")
        asked = raw.filter(pl.col("event") == ANSWER)
        texts = asked.filter(is_order)["value"].fill_null("[]").unique()
        orders = {text: order_as_json(text) for text in texts}
        no_list = is_order & value.is_in([text for text, order in orders.items() if order is None])
        no_number = answers(self.contract, "mean", "slope") & value.cast(pl.Float64, strict=False).is_null()
        faults = [
            (line, f"{text!r:.60} {why}")
            for is_bad, why in (
                (no_list, 'is no list. Write an order as JSON, as in ["up", "down"].'),
                (no_number & value.is_not_null(), "is no number. Write it as in 1.5, or leave it empty."),
            )
            for line, text in asked.filter(is_bad).select("line", "value").head(MOST_FAULTS).iter_rows()
        ]
        refuse(self.log, faults)
        respelled = {text: order for text, order in orders.items() if order != text}
        order = value.fill_null("[]").replace(respelled) if respelled else value.fill_null("[]")
        return raw.with_columns(value=pl.when(is_order).then(order).otherwise(value))
