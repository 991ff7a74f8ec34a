"""Data sets as people save them, and their checks against the contract."""

import json

import pytest
from studies import CONTRACT, DATA, Study

from troth.errors import UsageError
from troth.tables.dataset import read_data

ROWS = [
    {"id": "1", "input": "Agent, number?", "expected": "007"},
    {"id": "2", "input": "Caf\u00e9\nopen?", "expected": "no"},
]
CSV = 'id,input,expected\n1,"Agent, number?",007\n2,"Caf\u00e9\nopen?",no\n'
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(text, file="x.csv", columns=None):
    return read_data(text if isinstance(text, bytes) else text.encode(), file, columns or {}).rows


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        'id;input;expected\n1;Agent, number?;007\n2;"Caf\u00e9\nopen?";no',
        CSV.replace(',"', ', "').replace('",', '", '),
        CSV.replace("id,input,expected", " ID , Input ,EXPECTED"),
        "Questions for review\n,,\n" + CSV + "\n,,\n",
        'input\texpected\nAgent, number?\t007\n"Caf\u00e9\nopen?"\tno\n',
        CSV.replace("expected\n", "expected,\n").replace("007\n", "007,\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert read(text) == ROWS


@pytest.mark.parametrize(
    "text", [JSONL, "\ufeff" + JSONL.replace("\n", "\r\n\r\n"), JSONL.replace('"input"', '"Input"').strip()]
)
def test_json_lines_read_the_same_however_they_were_saved(text):
    assert read(text, "x.jsonl") == ROWS


def test_a_files_own_column_names_can_be_mapped():
    text = CSV.replace("id,input,expected", "n,Question,answer")
    assert read(text, columns={"id": "n", "input": "question", "expected": "answer"}) == ROWS


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("x.csv", CSV + "3,one, two,three\n", "x.csv:5: 4 values stand under 3 columns"),
        ("x.csv", CSV + '3,"open,x\n', "x.csv:5: not valid CSV"),
        ("x.csv", CSV + "1,again,x\n", 'x.csv:5: the id "1" is on line 2 too'),
        ("x.csv", "question,answer\na,b\n", 'no header has the column "input"'),
        ("x.jsonl", JSONL.encode("cp1252"), "x.jsonl:2: this is not UTF-8"),
        ("x.csv", "id,input,expected\n", "no rows"),
        ("x.jsonl", JSONL + '{"input": "a",}', "x.jsonl:3: not a valid row"),
        ("x.jsonl", '{"input": NaN}', "NaN is not a finite number"),
        ("x.jsonl", '{"input": 1, "input": 2}', "given twice"),
        ("x.jsonl", '{"inpt": 1}', 'no field "input". Did you mean "inpt"'),
        ("x.jsonl", '{"input": ' + "[" * 50_000 + "]" * 50_000 + "}", "nested past the limit"),
        ("x.jsonl", '{"input": "\\ud800"}', "not a valid row"),
        ("x.jsonl", "\n", "no rows"),
        ("x.csv", CSV + "Total,,\n", "x.csv:5: the input is empty"),
        ("x.json", json.dumps([*ROWS, 1], indent=1), "x.json:12: expected a JSON object"),
    ],
    ids=range(15),
)
def test_a_bad_row_is_named_by_its_line(file, text, message):
    with pytest.raises(UsageError, match=message):
        read(text, file)


def test_errors_in_the_contract_and_in_its_data_come_together(study):
    study.edit("contract.yaml", "seeds:", "seedz:")
    (study.path / "data/lessons.jsonl").unlink()
    study.edit("data/holdout.jsonl", '"expected": "404"', '"expected": " "')
    text = study.check().expect(2).text
    assert 'Did you mean "seeds"' in text
    assert "there is no file data/lessons.jsonl" in text
    assert "data/holdout.jsonl:2 has no `expected`" in text


@pytest.mark.parametrize("copy", ["double the number 205", "  Double the  NUMBER 205."])
def test_holdout_inputs_among_the_lessons_are_refused_unless_declared(tmp_path, copy):
    rows = DATA | {"lessons": [*DATA["lessons"], {"id": "x", "input": copy, "expected": "410"}]}
    study = Study(tmp_path, rows=rows)
    for result in (study.check(), study.freeze()):
        assert "data/holdout.jsonl:5 at data/lessons.jsonl:9" in result.expect(2).text
    assert (study.path / "data/holdout.jsonl").exists()
    data = CONTRACT["data"] | {"holdout": CONTRACT["data"]["holdout"] | {"overlaps": ["lessons"]}}
    Study(tmp_path, rows=rows, data=data).freeze().expect(0)


def test_a_field_or_slice_that_the_data_lacks_is_refused(tmp_path):
    rows = DATA | {"holdout": [row | {"stage": "transfer"} for row in DATA["holdout"]]}
    study = Study(tmp_path, rows=rows, metrics={"gain": "(holdout.treated - holdout.control)[stage=transfr]"})
    assert 'no stage "transfr". Did you mean "transfer"?' in study.check().expect(2).text
    study.edit("contract.yaml", "stage=", "stag=")
    assert 'no field "stag"' in study.check().expect(2).text


@pytest.mark.parametrize("labels", [("sea", "Sea "), (1, 1.0)])
def test_a_cluster_typed_two_ways_is_refused(tmp_path, labels):
    rows = DATA | {"holdout": [row | {"topic": labels[n == 4]} for n, row in enumerate(DATA["holdout"])]}
    data = CONTRACT["data"] | {"holdout": CONTRACT["data"]["holdout"] | {"cluster": "topic"}}
    assert "data/holdout.jsonl:5 has the topic" in Study(tmp_path, rows=rows, data=data).check().expect(2).text
