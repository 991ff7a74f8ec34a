"""Data frozen by the first release gives the same rows for ever. The expected rows are that release's."""

import gzip

import pytest

from troth.records.table_format import TableFormat
from troth.tables.dataset import read_data

CASES = [
    ("x.csv", '\ufeffTitle\r\n,\r\n Input ,EXPECTED,\r\n a , "b\r\nc",\r\n,,\r\n', {}, {4: ["a ", "b\nc", "1"]}),
    (
        "x.tsv",
        'input\texpected\n"a\t1\nb\t2\nc"\t3\n"d"\t5" e\n',
        {},
        {2: ["a\t1\nb\t2\nc", "3", "1"], 5: ["d", '5" e', "2"]},
    ),
    ("x.csv", "input\na;b\ninput\n\n007\rz", {}, {2: ["a;b", "1"], 5: ["007", "2"], 6: ["z", "3"]}),
    ("x.tsv", "sep=;\nq|input|id\na|b|k\n", {"input": "Q"}, {3: ["a", "b", "k"]}),
    (
        "x.jsonl",
        '\ufeff{"Input": "a\u2028b"}\r\n\r\n\ufeff{"input": [1e2], "id": 7}\r',
        {},
        {1: ["a\u2028b", "1"], 3: [[100.0], 7]},
    ),
    ("x.parquet", '{"q": {"k": null}, "input": "\\ud83d\\ude00"}', {"input": "q"}, {1: [{"k": None}, "😀", "1"]}),
]


@pytest.mark.parametrize(("file", "text", "columns", "expected"), CASES)
@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".GZ", gzip.compress)])
def test_released_methods_keep_their_rows(file, text, columns, expected, suffix, pack):
    method = "csv/1" if file.endswith("sv") else "jsonl/1"
    data = read_data(pack(text.encode()), file + suffix, columns, TableFormat(method=method))
    assert {line: list(row.values()) for line, row in zip(data.lines, data.rows, strict=True)} == expected
