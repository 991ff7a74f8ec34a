"""Logs that could be misread: each gets the right verdict, or is refused by line."""

import json

import polars as pl
import pytest
from obligations_kit import answer, lines_of, monitor, one, parsed, update

from troth.phases.obligations.logs import delimited, json_lines
from troth.phases.obligations.monitor.batch import Numerals
from troth.phases.obligations.monitor.monitor import Monitor
from troth.phases.obligations.monitor.rows import cells_of, table_of

HEADER = "t,event,value,ok,obligation,latency\n"


def judged(folder, contract, rows, name):
    if name == "log.jsonl":
        return monitor(folder, contract, rows)
    table = pl.DataFrame(rows)
    (table.write_csv if name == "log.csv" else table.write_parquet)(folder / name)
    return monitor(folder, contract, None, name=name)


def refused_lines(result):
    assert result.expect(2).codes == {"log"}
    return [int(finding["where"].rpartition(":")[2]) for finding in result.json["findings"]]


@pytest.mark.parametrize(
    "members",
    [
        '"value": "A", "value": "B"',
        '"value": null, "value" : "B"',
        '"value": "A", "\\u0076alue": "B"',
        '"value": "A", "t": 3',
        '"value": {"k": 1, "k": 2}',
        '"value": "A", "a rather long remark": 1, "a rather long remark": 2',
    ],
)
@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_key_twice_in_a_row_is_refused(tmp_path, members, gap):
    row = f'{{"t": 2, "event": "answer", "obligation": "o", "latency": 0, {members}}}\n'
    assert refused_lines(monitor(tmp_path, one("mode"), lines_of([update(1, "A")]) + gap + row)) == [2 + len(gap)]


def test_other_fields_and_nulls_keep_the_quick_reader(tmp_path, monkeypatch):
    monkeypatch.delattr(json_lines, "_read_by_line")
    more = {"at": "10:00:00", "left_sensor_reading": 1, "rite_sensor_reading": None}
    monitor(tmp_path, one("mode"), [update(1, "A") | more, answer(2, "A") | more]).expect(0)


@pytest.mark.parametrize(
    ("value", "given", "code"),
    [("3.10", "3.1", 4), ("3.0", "3", 4), ("1e3", "1000", 4), (3.0, 3, 0), ("3", 3, 0), (1e-7, 1e-7, 0), (-0.0, 0, 0)],
)
@pytest.mark.parametrize("gap", ["", "\n"])
def test_json_text_stays_text(tmp_path, value, given, code, gap):
    monitor(tmp_path, one("mode"), gap + lines_of([update(1, value), answer(2, given)])).expect(code)
    monitor(tmp_path, one("order"), gap + lines_of([update(1, value), answer(2, [given])])).expect(code)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
@pytest.mark.parametrize(
    ("fidelity", "value", "given", "code"),
    [
        ('{mode: ["3.1", "3.10"]}', "3.10", "3.1", 4),
        ("{mode: [3.1, 3.2]}", "3.10", "3.1", 0),
        ("mode", "3.10", "3.1", 2),
        ("mode", "3.10", "3.10", 0),
        ("mode", "3.0", "3", 0),
        ("order", "3.10", '["3.1"]', 4),
        ("order", "3.10", "[3.10]", 0),
    ],
)
def test_with_no_types_the_contract_says_what_is_a_number(tmp_path, name, fidelity, value, given, code):
    judged(tmp_path, one(fidelity), [update(1, value), answer(2, given)], name).expect(code)


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv"])
def test_a_selector_tells_labels_apart(tmp_path, name):
    rows = [update(1, "A", "3.10"), update(2, "B", "3.1"), answer(3, "A")]
    judged(tmp_path, one("mode").replace("ok: true", 'ok: "3.10"'), rows, name).expect(0)


def test_the_first_releases_comparison_is_still_there():
    contract = parsed(one("mode"))
    cells = [cells_of(row, contract.fields) for row in (update(1, "3.10"), answer(2, "3.1"))]
    judge = Monitor(contract, numerals=Numerals.NUMBERS)
    judge.feed(table_of(cells, [1, 2], contract.fields, "log"))
    assert not judge.breaches()


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv", "log.parquet"])
@pytest.mark.parametrize("event", ["", " ", "None", "anwser"])
def test_an_answer_that_lost_its_event_is_refused(tmp_path, name, event):
    rows = [update(1, "A"), answer(2, "A"), answer(3, "B") | {"event": event}]
    assert refused_lines(judged(tmp_path, one("mode"), rows, name)) == [4 if name == "log.csv" else 3]


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_none_is_null_unless_it_is_a_listed_mode(tmp_path, name):
    for fidelity in ("mode", "{mean: 1}"):
        judged(tmp_path, one(fidelity), [answer(1, "None"), update(2, "5"), answer(3, "5")], name).expect(0)
    rows = [update(1, "A"), update(2, "None"), answer(3, "None")]
    judged(tmp_path, one('{mode: [A, "None"]}'), rows, name).expect(0)


@pytest.mark.parametrize("quote", ["", '"'])
def test_the_time_of_pythons_logging_is_read(tmp_path, quote):
    times = [f"{quote}2026-06-01 10:00:0{time}{quote}" for time in ("0,123", "2,122", "2,123")]
    log = f"{HEADER}{times[0]},x,A,true\n{times[1]},answer,A,,o,0\n{times[2]},answer,,,o,0\n"
    assert monitor(tmp_path, one("mode", "2 s"), log, name="log.csv").expect(0).json["checked"] == {"o": 2}


@pytest.mark.parametrize("first", ["2026-06-01T10:00:00+02:00", 1780300800])
@pytest.mark.parametrize("chunk", [1, 10_000])
def test_times_with_and_without_a_zone_are_refused_with_both_lines(tmp_path, monkeypatch, first, chunk):
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", chunk)
    result = monitor(tmp_path, one("mode"), [update(first, "A"), answer("2026-06-01T10:00:02", "A")])
    assert refused_lines(result) == [2] and "line 1" in result.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("chunk", [8, 52, 10_000])
def test_a_csv_in_any_encoding_reads_the_same_however_it_is_cut(tmp_path, monkeypatch, encoding, chunk):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", chunk)
    text = '"“Arrêt”\r\n\r\n""é"", x"'
    log = HEADER + "0,x,A,true\r\n" * 25 + f"1,x,{text},true\r\n2,answer,{text},,o,0\r\n3,answer,è,,o,0"
    (tmp_path / "log.csv").write_bytes(log.encode(encoding))
    (finding,) = monitor(tmp_path, one("verbatim"), None, name="log.csv").expect(4).json["findings"]
    assert finding["line"] == 33 and json.dumps('“Arrêt”\n\n"é", x', ensure_ascii=False) in finding["message"]


def test_decimal_commas_are_read_if_the_log_shows_that_it_has_them(tmp_path):
    log = HEADER.replace(",", ";") + "1,234;x;2,5;true\n2;answer;2,500;;o;LATENCY\n"
    contract = one("{mean: 0.01}")
    monitor(tmp_path, contract, log.replace("LATENCY", "0,004"), name="log.csv").expect(0)
    monitor(tmp_path, contract, log.replace("LATENCY", "0"), name="log.csv").expect(2)


def test_a_quote_that_may_swallow_an_answer_is_refused(tmp_path):
    log = HEADER + '1,note,"a,,,\n2,answer,B,,o,0\n3,note,b",,,\n4,answer,,,o,0\n'
    assert refused_lines(monitor(tmp_path, one("mode"), log, name="log.csv")) == [2]
