"""Logs as JSON writers and spreadsheets save them."""

import json
from datetime import datetime, timedelta

import pytest
import xlsxwriter
from obligations_kit import answer, lines_of, monitor, one, update

from troth.phases.obligations.logs import delimited, json_lines

CONTRACT = one("mode", "2 s")
ROWS = [update(1, "A"), answer(2, "A"), answer(3, "A")]  # the last is too late to remember
NAMES = ["t", "event", "value", "ok", "obligation", "latency"]
TIMES = [datetime(2026, 3, 14, 12, 59, 58) + timedelta(seconds=second) for second in range(3)]


def wrong_lines(result):
    return [finding["line"] for finding in result.expect(4).json["findings"]]


def with_times(folder, times):
    rows = [NAMES, *([t, *(row.get(name, "") for name in NAMES[1:])] for t, row in zip(times, ROWS, strict=True))]
    return monitor(folder, CONTRACT, "".join(";".join(map(str, row)) + "\n" for row in rows), name="log.csv")


@pytest.mark.parametrize("ends", [("\r", "\r", "\r"), ("\r", "\n", ""), ("\r\n", "\r", "\r\n")])
@pytest.mark.parametrize("chunk", [1, 60, 10_000])
def test_json_lines_with_any_line_ends(tmp_path, monkeypatch, ends, chunk):
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", chunk)
    log = "".join(json.dumps(row) + end for row, end in zip(ROWS, ends, strict=True))
    assert wrong_lines(monitor(tmp_path, CONTRACT, log)) == [3]


@pytest.mark.parametrize(("name", "indent", "line"), [("log.json", None, 3), ("log.json", 1, 15), ("log", None, 3)])
def test_a_json_array(tmp_path, name, indent, line):
    assert wrong_lines(monitor(tmp_path, CONTRACT, json.dumps(ROWS, indent=indent), name=name)) == [line]


def test_a_json_array_keeps_nanoseconds_and_refuses_a_key_twice(tmp_path):
    log = f"[{lines_of(ROWS).strip().replace('\n', ',\n')}]".replace('"t": ', '"t": 177348000')
    monitor(tmp_path, CONTRACT, log.replace("0003,", "0002.999999999,"), name="log.json").expect(0)
    assert monitor(tmp_path, CONTRACT, log.replace("true", 'true, "ok": 0'), name="log.json").expect(2).codes == {"log"}


@pytest.mark.parametrize(("early", "code"), [(0, 4), (1, 0)])
def test_a_workbook_with_date_cells(tmp_path, early, code):
    times = [*TIMES[:2], TIMES[2] - timedelta(milliseconds=early)]
    with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm"}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, NAMES)
        for index, (t, row) in enumerate(zip(times, ROWS, strict=True), 1):
            sheet.write_row(index, 0, [t, *map(row.get, NAMES[1:])])
    assert monitor(tmp_path, CONTRACT, None, name="log.xlsx").expect(code).json["checked"] == {"o": 2}


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%-m/%d/%Y %-I:%M:%S %p", "%d.%m.%Y %X,000", "%b %d, %Y %X"])
def test_dates_as_a_spreadsheet_writes_them(tmp_path, form):
    assert wrong_lines(with_times(tmp_path, [f"{t:{form}}" for t in TIMES])) == [4]


@pytest.mark.parametrize("chunk", [8, 10_000])
def test_serial_dates_are_read_if_their_digits_show_it(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", chunk)
    assert wrong_lines(with_times(tmp_path, ["46095.541643519", "46095.541655093", "46095.541666667"])) == [4]


@pytest.mark.parametrize(
    "times", [["46095.54164", "46095.54166", "46095.54167"], [f"03/04/2026 10:00:0{second}" for second in range(3)]]
)
def test_times_with_two_readings_are_refused(tmp_path, times):
    (finding,) = with_times(tmp_path, times).expect(2).json["findings"]
    assert (finding["code"], finding["where"]) == ("log", f"{tmp_path}/log.csv:2")


def test_seconds_of_the_same_size_stay_seconds(tmp_path):
    assert wrong_lines(with_times(tmp_path, ["46095.123456789", "46096.123456781", "46195.123456783"])) == [4]
