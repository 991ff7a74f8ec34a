"""`troth monitor` on files as people save them."""

import json
import sys
from datetime import UTC, datetime
from subprocess import check_output

import polars as pl
import pytest
from obligations_kit import PUMP, answer, lines_of, monitor, one, update
from studies import troth_process

from troth.phases.obligations.logs import delimited, json_lines

CSV = """t,event,obligation,value,latency,authorised,valid
0.1,vibration,,up,,,
0.3,vibration,,007,,,
0.5,answer,reversal,"[""007""]",0.001,,
3,command,,007,,TRUE,
4,command,,RUN,,False,
5,temperature,,20,,,true
6,temperature,,21,,,true
7,temperature,,,,,true
9,answer,trend,1.00005,0.001,,
9.5,answer,instruction,007,0.004,,
9.6,answer,instruction,7,0.004,,
"""


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (CSV, 12),
        ("\ufeff" + CSV.replace("\n", "\r\n"), 12),
        (CSV.replace(",", ";"), 12),
        (CSV.replace(",", "\t"), 12),
        (CSV.replace("t,event,obligation", "T, Event ,OBLIGATION").replace("valid", "Valid"), 12),
        ("Pump 7, March\n\n" + CSV.replace("\n3,", "\n,,,\n\n3,"), 16),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, text, line):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 40)
    result = monitor(tmp_path, PUMP, text, name="log.csv").expect(4).json
    assert result["checked"] == {"reversal": 1, "instruction": 2, "trend": 1}
    assert [(f["obligation"], f["t"], f["where"], f["code"]) for f in result["findings"]] == [
        ("instruction", 9.6, f"{tmp_path}/log.csv:{line}", "fidelity")
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"[""007""]"', "up down", ":4: 'up down' is no list"),
        ("1.00005", '"1,00005"', ":10: '1,00005' is no number"),
        (",21,", ",warm,", ":8: the value 'warm' is no usable number"),
        ("9.6,", '"9,6",', ":12: '9,6' is no time"),
        ("9.6,", "9.4,", ":12: out of order: 100 ms before line 11"),
        ("trend", "trnd", ':10: no obligation "trnd". Did you mean "trend"?'),
        ("3,command", "3,Command", ":5: no event 'Command'. Write \"command\""),
        ("TRUE", "1", ":5: authorised is '1'. Write true or false"),
        ("7,0.004", "7,-1", "'-1' is no latency"),
        ("t,event", "time,event", ':1: no header has the columns "t" and "event"'),
    ],
)
def test_a_bad_cell_is_named_by_line_and_accuses_nobody(tmp_path, old, new, message):
    assert message in monitor(tmp_path, PUMP, CSV.replace(old, new), name="log.csv").expect(2).text


@pytest.mark.parametrize(
    "bad",
    ['{"t": 9, "event"', "[1]", '{"event": "x"}', '{"t": 9}', '{"t": true, "event": "x"}', '{"t": 0, "event": "x"}'],
)
@pytest.mark.parametrize("chunk", [1, 10_000])
def test_a_bad_json_row_is_named_by_line(tmp_path, monkeypatch, bad, chunk):
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", chunk)
    result = monitor(tmp_path, one("mode"), lines_of([update(1, "A"), update(2, "B")]) + bad).expect(2)
    assert [finding["where"] for finding in result.json["findings"]] == [f"{tmp_path}/log.jsonl:3"]


@pytest.mark.parametrize(
    "times",
    [
        ("0.7", "1.099999999", "1.1"),
        ("1700000000.100000001", "1700000000.5", "1700000000.500000001"),
        ('"2026-01-31T08:00:00.100000001Z"', '"2026-01-31 08:00:00,5Z"', '"2026-01-31T09:00:00.500000001+01:00"'),
    ],
)
@pytest.mark.parametrize("form", ["{}", "\ufeff{}\r", "{}\n"])
def test_the_far_edge_is_exact_to_the_nanosecond(tmp_path, times, form):
    rows = [update("T0", "A"), answer("T1", "A"), answer("T2", None)]
    lines = [form.format(lines_of([row]).strip().replace(f'"T{i}"', times[i])) for i, row in enumerate(rows)]
    assert monitor(tmp_path, one("mode", "400 ms"), "\n".join(lines)).expect(0).json["checked"] == {"o": 2}


@pytest.mark.parametrize("stamp", [float, lambda t: t + 1.7e9, lambda t: datetime.fromtimestamp(t, UTC)])
def test_parquet_keeps_its_own_types(tmp_path, stamp):
    rows = [update(0.7, 1.0), update(0.8, 3.0), update(0.9, float("nan")), answer(1.1, 3.0), answer(1.1, 2.0)]
    pl.DataFrame([row | {"t": stamp(row["t"])} for row in rows]).write_parquet(
        tmp_path / "log.parquet", row_group_size=2
    )
    result = monitor(tmp_path, one("{mean: 0.1}", "400 ms"), None, name="log.parquet").expect(4)
    assert [(finding["line"], finding["code"]) for finding in result.json["findings"]] == [(5, "duration")]


@pytest.mark.parametrize(
    "log", [lines_of([update(1, "A"), answer(2, "B")]), "t,event,obligation,value,latency\n2,answer,o,B,0"]
)
def test_standard_input(tmp_path, log):
    (tmp_path / "contract.yaml").write_text(one("mode"))
    assert "[fidelity] -:2: o: answered" in troth_process("monitor", tmp_path, "-", input=log).expect(4).out


@pytest.mark.parametrize("text", ["C:\\bin", 'a "b"', "a\nb", "\t\r", "\x01", "\x7f", "é\u2028", "\U0001f600"])
def test_text_inside_an_order_keeps_its_escapes(tmp_path, text):
    monitor(tmp_path, one("order"), [update(1, text), answer(2, [text])]).expect(0)


def test_what_was_never_answered_is_not_a_pass(tmp_path):
    result = monitor(tmp_path, PUMP, [answer(1, [], "reversal")]).expect(4)
    assert result.json["verdicts"] == {"reversal": "MET", "instruction": "UNCHECKED", "trend": "UNCHECKED"}
    assert monitor(tmp_path, PUMP, "").expect(4).codes == {"unanswered"}


def test_a_log_that_lost_its_values_is_not_a_pass(tmp_path):
    assert monitor(tmp_path, one("mode"), [update(1, None), answer(2, None)]).expect(4).codes == {"valueless"}


def test_an_answer_with_no_latency_passes_only_when_allowed(tmp_path):
    rows = [answer(1, None), answer(2, None, latency=None)]
    assert monitor(tmp_path, one("mode"), rows).expect(4).codes == {"untimed"}
    assert "checked on 1 of 2" in monitor(tmp_path, one("mode"), rows, "--allow-untimed").expect(0).text


def test_an_update_outside_the_listed_modes_is_bad_data(tmp_path):
    assert "'C' is not one of o's modes" in monitor(tmp_path, one("{mode: [A, B]}"), [update(1, "C")]).expect(2).text


@pytest.mark.parametrize(("name", "log"), [("gone.csv", None), ("log.parquet", "t,event")])
def test_an_unreadable_log_is_bad_usage(tmp_path, name, log):
    assert monitor(tmp_path, PUMP, log, name=name).expect(2).codes == {"log"}


def test_the_command_line_and_the_systems_load_no_tables():
    code = "import sys, troth.cli.app, troth.systems; print(sorted({'polars', 'numpy'} & set(sys.modules)))"
    assert check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(("fidelity", "value"), [("{mode: [A, B]}", "A"), ("{mean: 0.1}", 1)])
def test_the_value_that_resets_need_not_be_one_to_keep(tmp_path, fidelity, value):
    contract = one(fidelity).replace("r: wipe", "r: {event: x, value: STOP}")
    rows = [update(1, value), answer(2, value), update(3, "STOP"), answer(4, None)]
    result = monitor(tmp_path, contract, rows).expect(0)
    assert result.json["checked"] == {"o": 2}
    assert "missing" not in result.text


def test_a_finding_shows_no_digit_that_the_order_of_adding_decides(tmp_path):
    rows = [*(update(1, value) for value in (0.1, 0.2, -0.3)), answer(2, 5)]
    assert "the right answer is 0 (within 0.01)" in monitor(tmp_path, one("{mean: 0.01}"), rows).expect(4).text


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
@pytest.mark.parametrize("spell", [str, json.dumps])
def test_a_table_holds_mixed_values_as_python_or_json_spells_them(tmp_path, name, spell):
    rows = [
        *({"t": 1, "event": "vibration", "value": value} for value in ("1.5", "it's", "up", "True")),
        answer(1, spell([1.5, "it's", "up", True]), "reversal"),
        answer(1, spell([1.5, "up", "it's", True]), "reversal"),
        answer(2, "null", "instruction"),
        answer(2, "null", "trend"),
    ]
    table = pl.DataFrame(rows)
    (table.write_csv if name == "log.csv" else table.write_parquet)(tmp_path / name)
    result = monitor(tmp_path, PUMP, None, name=name).expect(4).json
    assert result["checked"] == {"reversal": 2, "instruction": 1, "trend": 1}
    assert result["wrong"] == {"reversal": 1, "instruction": 0, "trend": 0}


def test_the_word_null_is_text_to_verbatim_in_parquet(tmp_path):
    pl.DataFrame([update(1, "null"), answer(2, "null"), answer(2, None)]).write_parquet(tmp_path / "log.parquet")
    result = monitor(tmp_path, one("verbatim"), None, name="log.parquet").expect(4)
    assert [finding["line"] for finding in result.json["findings"]] == [3]


def test_pythons_nan_is_a_missing_sample_and_never_a_right_answer(tmp_path):
    nan = float("nan")
    rows = [answer(0, nan), update(1, 4) | {"rpm": float("inf")}, update(2, nan), answer(3, 4), answer(3, nan)]
    result = monitor(tmp_path, one("{mean: 0.1}"), rows).expect(4)
    assert [(each["line"], each["code"]) for each in result.json["findings"]] == [(1, "fidelity"), (5, "fidelity")]
    assert ":1: 'NaN' is no time" in monitor(tmp_path, one("mode"), [update(nan, "A")]).expect(2).text
    assert ":1: 'NaN' is no latency" in monitor(tmp_path, one("mode"), [answer(1, None, latency=nan)]).expect(2).text


@pytest.mark.parametrize(
    ("value", "given", "code"),
    [
        ({"x": 1, "y": 2}, {"y": 2, "x": 1}, 0),
        ([1e-7, 2.0], [1e-7, 2], 0),
        ({"x": 1, "y": 2}, {"y": 1, "x": 2}, 4),
        ([1, 2], [2, 1], 4),
        ([1], [True], 4),
        ([], {}, 4),
    ],
)
@pytest.mark.parametrize("start", ["", "\n"])  # a blank line brings in the other reader
def test_a_nested_value_compares_by_what_it_holds(tmp_path, value, given, code, start):
    monitor(tmp_path, one("mode"), start + lines_of([update(1, value), answer(2, given)])).expect(code)
    monitor(tmp_path, one("order"), start + lines_of([update(1, value), answer(2, [given])])).expect(code)


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv", "log.parquet"])
def test_nan_is_a_missing_sample_of_a_mode_too(tmp_path, name):
    rows = [update(1, 2.0), update(2, float("nan")), answer(3, 2.0), answer(3, float("nan"))]
    pl.DataFrame(rows).write_parquet(tmp_path / "log.parquet")
    pl.DataFrame(rows).write_csv(tmp_path / "log.csv")
    (tmp_path / "log.jsonl").write_text(lines_of(rows))
    result = monitor(tmp_path, one("mode"), None, name=name).expect(4)
    assert [each["line"] for each in result.json["findings"]] == [5 if name == "log.csv" else 4]


def test_a_csv_that_was_cut_in_its_last_row_is_named_by_line(tmp_path):
    log = "t,event,value,ok,obligation,latency\n1,x,A,true\n2,answer,A,,o,0.001"
    monitor(tmp_path, one("mode"), log, name="log.csv").expect(0)
    assert (
        "log.csv:4: the log ends after 2"
        in monitor(tmp_path, one("mode"), log + "\n3,ans", name="log.csv").expect(2).text
    )


def test_a_flag_that_the_contract_writes_as_a_number_accuses_nobody(tmp_path):
    contract = one("mode").replace("ok: true", "ok: 1")
    monitor(tmp_path, contract, lines_of([update(1, "A", 1), answer(2, "A")])).expect(0)
    assert (
        "Write it as the contract does"
        in monitor(tmp_path, contract, lines_of([update(1, "A"), answer(2, "A")])).expect(2).text
    )
