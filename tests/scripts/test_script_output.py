"""Answers and numbers, as scripts really write them."""

import io

import polars as pl
import pytest

from troth.phases.command.output import PRINTED, OutputError, read_answers, read_numbers

INPUTS = ["p", "q"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.jsonl", '"007"\n\n"no"\n'),
        ("a.jsonl", '\ufeff{"Prediction": "007", "p": 1}\r\n{"Prediction": "no", "p": 0}\r\n'),
        ("a.jsonl", '{"input": "q", "answer": "no"}\n{"input": "p", "answer": "007"}'),
        ("a.jsonl", '{"answer": "007"}\r{"answer": "no"}\r'),
        ("a.json", '[\n "007",\n "no"\n]'),
        ("a.json", '{"predictions": ["007", "no"]}'),
        ("a.csv", ",pred\n0,007\n  \n1,no\n"),
        ("a.csv", "My results\r\n\r\ntext;ANSWER\r\np;007\r\n;\r\nq;no\r\n"),
        ("a.csv", "007\nno\n"),
        ("a.tsv", "id\tlabel\n1\t007\n2\tno\n"),
        ("a.txt", "007\r\nno\r\n\r\n"),
        (PRINTED, "id,pred\n1,007\n2,no\n"),
    ],
)
def test_answers_are_read_alike(file, text):
    assert read_answers({file: text.encode()}, INPUTS, None, ()) == (["007", "no"], [])


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("a.csv", "guess\n1\n2\n", "If the first line is a header"),
        ("a.csv", "pred\n1\n", "wrote 1 answers"),
        ("a.csv", "label,pred\n1,2\n3,4\n", "several fields"),
        ("a.csv", "0,1\n1,2\n", "Name it in `answer`"),
        ("a.csv", "pred,p\n1,2,3\n4,5\n", "a.csv:2: 3 values"),
        ("a.jsonl", "007", "a.jsonl:1"),
        ("a.jsonl", '{"answer": 1}\n{"answer": 1, "answer": 2}', "a.jsonl:2"),
        ("a.jsonl", '{"a": 1}\n{"a": 2}', "no field"),
        ("a.jsonl", '{"answer": 1}\n{"ans', "a.jsonl:2: not valid JSON"),
    ],
)
def test_answers_that_are_unclear_are_refused(file, text, said):
    with pytest.raises(OutputError, match=said):
        read_answers({file: text.encode()}, INPUTS, None, ())


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_answers_are_read_in_windows_encodings(encoding):
    assert read_answers({"a.csv": 'pred\r\nCafé\r\n""\r\n'.encode(encoding)}, INPUTS, None, ())[0] == ["Café", ""]


def test_answers_are_read_from_parquet():
    pl.DataFrame({"pred": [7, 8]}).write_parquet(file := io.BytesIO())
    assert read_answers({"a.parquet": file.getvalue()}, INPUTS, None, ())[0] == [7, 8]


def test_an_index_column_is_not_taken_for_the_inputs():
    assert read_answers({"a.csv": b",pred\n0,a\n1,b\n"}, ["1", "0"], None, ())[0] == ["a", "b"]
    assert read_answers({"a.csv": b"x,pred\n0,a\n1,b\n"}, ["1", "0"], None, (), "x")[0] == ["b", "a"]


def test_a_file_counts_before_what_was_printed():
    files = {"m.json": b'{"a": 0.123456}', PRINTED: b"a: 0.12, b: 2"}
    assert read_numbers(files, ["a", "b"])[0] == {"a": 0.123456, "b": 2}


def test_an_empty_cell_is_a_number_that_is_not_finite():
    assert read_answers({"a.csv": b"pred,p\n1,0.5\n2,\n"}, INPUTS, None, ["p"])[1] == [{"p": 0.5}, {"p": None}]


def test_a_decimal_comma_in_one_column_counts_for_the_others():
    assert read_numbers({"m.csv": b"a;b\n0,5;1,234\n"}, ["a", "b"])[0] == {"a": 0.5, "b": 1.234}
    with pytest.raises(OutputError, match=r"1\.000"):
        read_numbers({"m.csv": b"step;a\n500;0,5\n1.000;0,75\n"}, ["a"])


def test_a_named_field_and_numbers_are_read():
    read = read_answers({"a.csv": b"label;guess;P\n1;2;0,5\n3;4;nan\n"}, INPUTS, "guess", ["p"])
    assert read == (["2", "4"], [{"p": 0.5}, {"p": None}])


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("m.json", '{"test_acc": 0.75, "note": "x"}'),
        ("m.json", '{"train": {"acc": 1}, "test": {"acc": 0.75}}'),
        ("m.json", '{"results": {"Test/Acc": "7.5e-1"}}'),
        ("m.jsonl", '{"epoch": 2, "test_acc": 0.75}\n{"epoch": 1, "test_acc": 0.5}\n{"loss": 1}'),
        ("m.csv", "step,loss,test_acc\n1,3,0.5\n2,2,0.75\n3,1,\n"),
        ("m.csv", "test_acc,loss\n0.75,2\n"),
        ("m.csv", "\ufeffmetric,value\r\nloss,2\r\nTest Acc,0.75\r\n"),
        ("m.csv", "loss;test_acc\n2;0,75\n"),
        (PRINTED, "epoch 1 test_acc=0.5\nTest acc: 0.75, best test acc: 0.9\n"),
        ("m.csv", "metric,value\ntest_acc,75%\n"),
        ("m.json", '{"test_acc": "75%"}'),
        (PRINTED, "test acc: 75.0 %\n"),
        (PRINTED, "loading\n{'test_acc': 0.75}\n"),
    ],
)
def test_numbers_are_read_alike(file, text):
    assert read_numbers({file: text.encode()}, ["test_acc"])[0] == {"test_acc": 0.75}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"m.csv": b"fold,acc\n1,0.5\n2,0.7\n"}, "2 times"),
        ({"m.csv": b"fold,epoch,acc\n1,1,0.5\n2,1,0.7\n"}, "2 times"),
        ({"m.json": b'{"train": {"acc": 1}, "test": {"acc": 0.7}}'}, "2 times"),
        ({"a.json": b'{"acc": 1}', "b.json": b'{"acc": 0}'}, "its files differ"),
        ({PRINTED: b"acc: 75ms"}, "one plain number"),
        ({"m.csv": b"step,acc\n1,50%\n2,75\n"}, "no percent sign"),
        ({PRINTED: b"train acc: 0.9"}, "no number named acc"),
        ({"m.json": b'{"acc": [0.5, 0.7]}'}, "one plain number"),
    ],
)
def test_numbers_that_are_unclear_are_refused(files, said):
    with pytest.raises(OutputError, match=said):
        read_numbers(files, ["acc"])


def test_sorted_rows_that_respell_an_input_are_not_taken_in_order():
    inputs = ["3", "1.50", "2", "1"]
    assert read_answers({"a.csv": b"input,pred\n3,d\n1.5,b\n2,c\n1,a\n"}, inputs, None, [])[0] == list("dbca")
    with pytest.raises(OutputError, match="another order"):
        read_answers({"a.csv": b"input,pred\n1,a\n1.5,b\n2,c\n3,d\n"}, inputs, None, [])
