"""The one table reader: the same rows from each format, or a refusal that names the place."""

import csv
import gzip
import io
import json
import subprocess
import sys
from datetime import date, time
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from troth.errors import UsageError
from troth.records import limits
from troth.records.table_format import TableFormat
from troth.tables.dataset import describe_file, read_data
from troth.tables.numbers import NumberColumn

ROWS = [
    {"id": "1", "input": 'A 5" disk; £3, “used”', "expected": "007"},
    {"id": "2", "input": "Café\nopen?", "expected": "NULL"},
]


def delimited(rows, delimiter=",", **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter, **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def saved(write, **options):
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def workbook(*sheets, hidden=()):
    formats = {"default_date_format": "yyyy-mm-dd", "in_memory": True}
    with xlsxwriter.Workbook(buffer := io.BytesIO(), formats) as book:
        for index, rows in enumerate(sheets):
            sheet = book.add_worksheet()
            for line, cells in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(line, 0, cells)
            if index in hidden:
                sheet.hide()
    return buffer.getvalue()


def rows_in(content, file):
    return read_data(content if isinstance(content, bytes) else content.encode(), file, {}).rows


def refusal(content, file):
    with pytest.raises(UsageError) as caught:
        rows_in(content, file)
    assert caught.value.findings[0].code == "data"
    return caught.value.findings[0]


GRID = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
FILES = {
    "array.json": ("json/1", json.dumps(ROWS, indent=1).encode()),
    "one-line.json": ("json/1", json.dumps(ROWS).encode("utf-8-sig")),
    "pretty.jsonl": ("json/1", "\n".join(json.dumps(row, indent=1) for row in ROWS).encode()),
    "lines.json": ("jsonl/1", "\n".join(map(json.dumps, ROWS)).encode()),
    "array.json.gz": ("json/1", gzip.compress(json.dumps(ROWS).encode())),
    "excel.csv": ("csv/2", delimited(ROWS).encode("cp1252")),
    "unicode.tsv": ("csv/2", delimited(ROWS, "\t").encode("utf-16")),
    "big-endian.csv": ("csv/2", ("\ufeff" + delimited(ROWS, quoting=csv.QUOTE_ALL)).encode("utf-16-be")),
    "stated.csv": ("csv/2", ("sep=^\r\n" + delimited(ROWS, "^")).encode("utf-8-sig")),
    "semicolons.csv.gz": ("csv/2", gzip.compress(delimited(ROWS, ";").encode())),
    "x.parquet": ("parquet/1", saved(pl.DataFrame(ROWS).write_parquet)),
    "stream.arrow": ("arrow/1", saved(pl.DataFrame(ROWS).write_ipc_stream)),
    "x.feather": ("arrow/1", saved(pl.DataFrame(ROWS).write_ipc, compression="lz4")),
    "x.xlsx": ("xlsx/1", workbook([["Notes"]], [["Questions"], [], *GRID], GRID, hidden=[2])),
}


@pytest.mark.parametrize("file", FILES)
def test_each_format_gives_the_same_rows_and_records_none_of_them(file):
    method, content = FILES[file]
    stored = describe_file(content, file, {}).model_dump_json()
    data = read_data(content, file, {}, TableFormat.model_validate_json(stored))
    assert (data.rows, data.table_format.method) == (ROWS, method)
    assert data.table_format.settings.keys() <= {"encoding", "delimiter", "header_line", "quoted", "sheet"}
    assert len(set(data.lines)) == len(ROWS)


def test_a_stored_format_is_followed_and_nothing_is_guessed():
    content = "input;x\ninput,y\nÃ©,2\n".encode("cp1252")
    stored = TableFormat(
        method="csv/2", settings={"encoding": "cp1252", "delimiter": ",", "header_line": 2, "quoted": True}
    )
    assert read_data(content, "x.csv", {}, stored).rows == [{"input": "Ã©", "y": "2", "id": "1"}]
    with pytest.raises(UsageError, match="Upgrade"):
        read_data(content, "x.csv", {}, TableFormat(method="csv/99"))


def test_json_lines_with_a_stored_format_load_no_other_reader():
    code = """
import sys
from troth.records.table_format import TableFormat
from troth.tables.dataset import read_data
read_data(b'{"input": 1}', "x.jsonl", {}, TableFormat(method="jsonl/1"))
print(*sorted(name for name in sys.modules if name.startswith(("troth.tables.", "polars", "chardet"))))
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert loaded == ["troth.tables.dataset", "troth.tables.jsonl", "troth.tables.source"]


@pytest.mark.parametrize("text", ["∑ {k:v} B", "½ ± µ", "😀", "Привет", "─── ✓"])
def test_utf8_is_never_taken_for_a_code_page(text):
    assert rows_in(f"input,expected\n{text},@@\n", "x.csv")[0]["input"] == text


@pytest.mark.parametrize(("file", "delimiter"), [("x.tsv", "\t"), ("x.csv", ","), ("x.csv", ";")])
@pytest.mark.parametrize("closing", ["input", "expected"])
def test_a_quote_that_may_swallow_rows_is_refused_with_both_lines(file, delimiter, closing):
    rows = [{"input": f"question {number}", "expected": "yes"} for number in range(60)]
    rows[5]["input"] = '"' + rows[5]["input"]
    rows[45][closing] += '"'
    lines = [delimiter.join(cells) for cells in [rows[0], *(row.values() for row in rows)]]
    finding = refusal("\n".join(lines), file)
    assert finding.where == f"{file}:7" and "47" in finding.message


def test_a_tsv_with_no_quoting_keeps_its_quotes():
    inputs = ['"Well," he said', '"Yes"', 'a 5" disk', '"and so on']
    text = "input\texpected\n" + "".join(f"{text}\tx\n" for text in inputs)
    assert [row["input"] for row in rows_in(text, "x.tsv")] == inputs


def test_prose_over_two_lines_is_one_value():
    assert rows_in('input,expected\n"Hello, world\nagain",x\n', "x.csv")[0]["input"] == "Hello, world\nagain"


def test_typed_columns_become_json_values():
    columns = {
        "input": [[{"role": "user", "content": "hi"}]],
        "expected": pl.Series([0.1], dtype=pl.Float32),
        "scores": pl.Series([[0.3]], dtype=pl.List(pl.Float32)),
        "large": [2**62 + 1],
        "day": [date(2026, 3, 1)],
        "price": [Decimal("2.50")],
        "label": pl.Series(["a"], dtype=pl.Categorical),
        "note": [None],
    }
    (row,) = rows_in(saved(pl.DataFrame(columns).write_parquet), "x.parquet")
    assert list(row.values()) == [columns["input"][0], 0.1, [0.3], 2**62 + 1, "2026-03-01", 2.5, "a", None, "1"]


@pytest.mark.parametrize("values", [[1.0, float("nan")], [None, b"\x89PNG"]])
def test_a_value_that_json_cannot_hold_is_refused_by_row(values):
    content = saved(pl.DataFrame({"input": ["a", "b"], "extra": values}).write_parquet)
    assert refusal(content, "x.parquet").where == "x.parquet:2"


def test_a_workbook_keeps_every_digit_and_its_row_numbers():
    cells = [7, "007", 0.1 + 0.2, 1e-12, 1.23456789012, True]
    rows = [["q", cell, date(2026, 3, 1), time(14, 5)] for cell in cells]
    data = read_data(workbook([[], ["input", "expected", "day", "hour"], [], *rows]), "x.xlsx", {})
    assert [row["expected"] for row in data.rows] == ["7", "007", "0.3", "0.000000000001", "1.23456789012", "true"]
    assert (data.rows[0]["day"], data.rows[0]["hour"], data.lines[0]) == ("2026-03-01", "14:05:00", 4)


def test_two_sheets_that_could_be_the_table_are_refused():
    assert "Sheet2" in refusal(workbook(GRID, GRID), "x.xlsx").message


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('[\n{"input": 1},\n{"input": 1, "input": 2}]', 3),
        ('[\n{"input": 1}\n{"input": 2}]', 3),
        ('[{"input": 1},\n{"input": NaN}]', 2),
        ('[{"input": 1},\n', 2),
        ('[{"input": 1, "id": 1}, {"input": 2, "id": 1}]', 2),
    ],
)
def test_a_bad_json_array_is_named_by_line(text, line):
    assert refusal(text, "x.json").where == f"x.json:{line}"


@pytest.mark.parametrize("file", ["array.json.gz", "semicolons.csv.gz", "x.parquet", "x.feather", "x.xlsx"])
def test_a_compressed_file_past_the_limit_is_refused(monkeypatch, file):
    monkeypatch.setattr(limits, "TEXT_BYTES", 20)
    assert "limit of 20 bytes" in refusal(FILES[file][1], file).message


def test_a_small_file_that_unpacks_to_very_much_is_refused():
    frame = pl.select(input=pl.repeat("x" * 100_000, 3000))
    assert "bytes" in refusal(saved(frame.write_parquet), "x.parquet").message
    frame = pl.select(input=pl.repeat(True, limits.TABLE_CELLS + 1))
    assert "cells" in refusal(saved(frame.write_parquet), "x.parquet").message
    assert "cells" in refusal(workbook({0: ["input"], 1_000_000: [None] * 16_000 + ["stray"]}), "x.xlsx").message


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("85%", 0.85),
        ("85,5 %", 0.855),
        ("0,85", 0.85),
        ("\u22121e-3", -0.001),
        ("1,234.5", 1234.5),
        ("1.234.567", 1234567),
    ],
)
def test_a_number_is_read_in_its_ordinary_spellings(text, number):
    assert NumberColumn([text]).read(text) == number


SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)
CELLS = st.text('ab",;\t\n é', min_size=1, max_size=6).map(lambda text: f"x{text}")


@SEEDED
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t|"), st.sampled_from([0, 1]))
def test_what_a_csv_writer_wrote_is_read_back_or_refused(pairs, delimiter, quoting):
    rows = [{"id": str(number), "input": one, "expected": other} for number, (one, other) in enumerate(pairs)]
    try:
        assert rows_in(delimited(rows, delimiter, quoting=quoting), "x.csv") == rows
    except UsageError as error:
        assert all("one row or several" in finding.message for finding in error.findings)


@pytest.mark.parametrize("file", ["array.json", "lines.json", "excel.csv", "unicode.tsv", "x.parquet", "x.xlsx"])
@settings(SEEDED, max_examples=60)
@given(st.floats(0, 1), st.sampled_from([0, 1, 4, 10**6]), st.binary(max_size=20))
def test_any_bytes_give_rows_or_a_usage_error(file, place, dropped, noise):
    content = FILES[file][1]
    start = int(place * len(content))
    for damaged in (noise, content[:start] + noise + content[start + dropped :]):
        try:
            json.dumps(rows_in(damaged, file), allow_nan=False)
        except UsageError as error:
            assert error.findings


def test_an_arrow_file_that_states_an_absurd_length_is_refused():
    content = saved(pl.DataFrame({"input": range(12_345)}).write_ipc_stream)
    damaged = content.replace((12_345).to_bytes(8, "little"), (2**50).to_bytes(8, "little"))
    assert refusal(damaged, "x.arrow").where == "x.arrow"


@pytest.mark.parametrize("result", ["#DIV/0!", "#N/A", ""])
def test_a_workbook_cell_with_an_error_or_no_result_is_refused_by_row(result):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        book.add_worksheet().write_formula(0, 0, "=1/0", value="#DIV/0!")
        sheet = book.add_worksheet()
        sheet.write_formula(0, 0, "=1/0", value="#DIV/0!")
        for line, cells in enumerate([["input", "expected"], ["a", "=1+1"], ["b"]], 1):
            sheet.write_row(line, 0, cells)
        sheet.write_formula(3, 1, "=1/0", value=result)
    assert refusal(buffer.getvalue(), "x.xlsx").where == "x.xlsx:4"
