"""Split CSV text into records and cells, each record with its line.

This uses polars' string expressions and not `read_csv`, which gives no lines, cannot tell a short row from empty
cells, and loses its place at a quote inside a cell, as in `5" disk`.
"""

from dataclasses import dataclass

import polars as pl

_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_BREAK = r"[\r\n]"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True
    """If false, a quote is a character like any other."""
    keeps_spaces: bool = False
    """If false, the spaces that follow a delimiter are padding."""

    @property
    def mark(self) -> str:
        """The delimiter, in a pattern."""
        return rf"\x{{{ord(self.delimiter):x}}}"

    @property
    def padding(self) -> str:
        return "" if self.keeps_spaces else " *"

    @property
    def cell(self) -> str:
        plain = rf'{self.padding}(?:[^"{self.padding[:1]}{self.mark}\r\n][^{self.mark}\r\n]*)?'
        return f"(?:{self.padding}{_QUOTED}{self.padding}|{plain})"


def split_records(text: str, dialect: Dialect, first_line: int = 1) -> pl.DataFrame:
    """The columns are `line`, `last_line`, `record` (as written), `cells` and `is_valid`. Empty lines are kept."""
    text = text.replace("\r\n", "\n") if "\r" in text else text
    whole = pl.Series([text if text.endswith(("\n", "\r")) else text + "\n"])
    record = pl.col("record")
    lines = whole.str.replace_all("\r", "\n", literal=True) if "\r" in text else whole
    table = lines.str.split("\n").explode(empty_as_null=False).head(-1).to_frame("record")
    has_quote = record.str.contains('"', literal=True) & pl.lit(dialect.quoted)
    valid = f"{dialect.cell}(?:{dialect.mark}{dialect.cell})*"
    is_valid = record.str.contains(f"^{valid}$")
    if table.filter(has_quote).select(is_valid.all()).item():  # the usual case: each line is a record
        table = table.with_columns(is_valid=True, breaks=pl.lit(0, pl.Int64))
    else:
        records = whole.str.extract_all(rf"{valid}{_BREAK}|[^\r\n]*{_BREAK}").explode(empty_as_null=False)
        table = records.str.head(-1).to_frame("record")
        table = table.with_columns(is_valid=is_valid, breaks=record.str.count_matches(_BREAK).cast(pl.Int64))
    last_line = (pl.col("breaks") + 1).cum_sum() + (first_line - 1)
    table = table.with_columns(line=last_line - pl.col("breaks"), last_line=last_line).drop("breaks")
    plain = table.filter(~has_quote).with_columns(cells=_plain_cells(dialect))
    quoted = table.filter(has_quote).with_columns(cells=_quoted_cells(dialect))
    return plain.merge_sorted(quoted, "line") if quoted.height else plain


def _plain_cells(dialect: Dialect) -> pl.Expr:
    record = pl.col("record")
    if not dialect.keeps_spaces:
        record = record.str.strip_chars_start(" ").str.replace_all(f"({dialect.mark}) +", "$1")
    return record.str.split(dialect.delimiter)


def _quoted_cells(dialect: Dialect) -> pl.Expr:
    cell = pl.element().str.head(-1)
    cell = cell if dialect.keeps_spaces else cell.str.strip_chars_start(" ")
    inside = cell.str.strip_chars_end(" ").str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    cells = (pl.col("record") + dialect.delimiter).str.extract_all(dialect.cell + dialect.mark)
    return cells.list.eval(pl.when(cell.str.starts_with('"')).then(inside).otherwise(cell))


def quoting_faults(records: pl.DataFrame, dialect: Dialect, width: int) -> dict[int, str]:
    """By line: the quotes that do not close, and those that may have swallowed rows of `width` cells."""
    unclosed = "not valid CSV. Close each quote, and double a quote inside a value."
    faults = dict.fromkeys(records.filter(~pl.col("is_valid"))["line"], unclosed)
    long = records.filter(pl.col("last_line") > pl.col("line"))
    is_suspect = fits_unquoted(dialect, width) | (pl.col("cells").list.len() != width)
    if long.height and dialect.delimiter != "\t":
        # Commas are common in text, so one value's lines could have the right number by chance.
        is_prose = pl.col("record").str.contains(f"{dialect.mark} ")
        if width == 1 or not records.select((fits_unquoted(dialect, width) & ~is_prose).all()).item():
            return faults
    for line, last_line in long.filter(is_suspect).select("line", "last_line").iter_rows():
        faults[line] = (
            f"a quote opens on line {line} and closes on line {last_line}, so these lines could be one row or several. "
            "If they are several, put each value that has a quote in quotes, and double the quote. Or use JSON Lines."
        )
    return faults


def fits_unquoted(dialect: Dialect, width: int) -> pl.Expr:
    """Whether each line of a record would be blank or have `width` cells, if quotes meant nothing."""
    line = pl.element()
    fits = (line.str.count_matches(dialect.delimiter, literal=True) == width - 1) | (line.str.strip_chars() == "")
    return pl.col("record").str.extract_all(r"[^\r\n]+").list.eval(fits).list.all()


def has_stray_quote(dialect: Dialect) -> pl.Expr:
    """Whether a record has a quote that no program which quotes its values would have written."""
    cell = rf'(?:{dialect.padding}{_QUOTED}{dialect.padding}|[^"{dialect.mark}]*)'
    return ~pl.col("record").str.contains(f"^{cell}(?:{dialect.mark}{cell})*$")
