"""Seeing what differs: between two studies, and before an amendment is signed."""

import io

import pytest
from studies import PROBE, Study, troth


def diff(a, b):
    return troth("diff", a, b, "--json").expect(0).json


def keys(printed):
    return {part: [change["key"] for change in found] for part, found in printed["differences"].items() if found}


def test_contracts_differ_by_their_keys_and_not_their_layout(study, tmp_path):
    other = tmp_path / "other.yml"
    other.write_bytes(b"\xef\xbb\xbf# A comment\r\n" + study.read("contract.yaml").replace("\n", "\r\n").encode())
    assert diff(study.path / "contract.yaml", other)["same"]
    other.write_text(study.read("contract.yaml").replace("< 0.3", "< 0.2"))
    printed = diff(study.path, other)
    assert printed["differences"] == {
        "contract": [{"key": "hypotheses.H1.rules[1].REFUTE", "old": '"gain.high < 0.3"', "new": '"gain.high < 0.2"'}]
    }
    assert (printed["same"], printed["not_compared"]) == (False, ["data", "code"])
    other.write_text("troth: [")
    assert "other.yml" in troth("diff", study.path, other, "--json").expect(2).json["findings"][0]["where"]
    troth("diff", study.path, tmp_path / "nowhere").expect(2)


def test_a_run_is_the_same_as_its_zip_and_differs_from_another(finished, tmp_path):
    finished.command("pack", tmp_path / "a.zip").expect(0)
    assert diff(finished.path, tmp_path / "a.zip")["same"]
    other = Study(tmp_path, probe=PROBE.replace("str(round(", "str(1 + round(") + "# \x1b[2J", **finished.contract)
    other.edit("data/lessons.jsonl", "l101", "l100")
    other.finish().expect(0)
    printed = diff(tmp_path / "a.zip", other.path)
    assert keys(printed) == {
        "data": ["lessons"],
        "keys": ["PI", "runner"],
        "code": ["subject.py"],
        "verdicts": ["H1"],
        "metrics": ["gain.mean", "gain.low", "gain.high"],
    }
    assert printed["differences"]["platform"] == []
    assert "\n+    return [str(1 + round(" in printed["differences"]["code"][0]["diff"]
    shown = troth("diff", finished.path, other.path).out
    assert 'H1: "ACCEPT" → "REFUTE"' in shown and "This is no audit" in shown and "\x1b" not in shown


def test_a_frozen_study_is_read_from_a_ledger_that_verifies(finished, tmp_path):
    twin = finished.copy(tmp_path / "twin")
    twin.edit("contract.yaml", "< 0.3", "< 0.2")
    assert "is altered: contract.yaml" in "".join(diff(finished.path, twin.path)["notes"])
    assert keys(diff(twin.path, twin.path / "contract.yaml")) == {"contract": ["hypotheses.H1.rules[1].REFUTE"]}
    twin.edit("ledger/log.jsonl", '"sig":"', '"sig":"AAAA')
    assert "twin/ledger/log.jsonl" in troth("diff", finished.path, twin.path).expect(3).err


@pytest.mark.parametrize("answer", ["y\n", "n\n", "\n", ""])
def test_amend_shows_every_edit_and_signs_only_on_a_yes(tmp_path, monkeypatch, answer):
    study = Study(tmp_path, score={"function": "scorer.py:score", "range": [0, 1]})
    study.write("scorer.py", "def score(answer, row):\n    return answer == row['expected']\n")
    study.freeze().expect(0)
    study.edit("contract.yaml", "< 0.3", "< 0.2")
    study.edit("scorer.py", "answer == row['expected']", "True")
    study.write("data/lessons.jsonl", study.read("data/lessons.jsonl").partition("\n")[2])
    before = sorted(study.path.rglob("*"))
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    result = study.command("amend", "--key", study.pi, "--reason", "A stricter bar.")
    for shown in ('< 0.3" → "gain.high < 0.2"', "+    return True", "had 8 rows, and now has 7", "Sign this?"):
        assert shown in result.err
    assert (result.code, len(study.entries("amendment"))) == ((0, 1) if answer == "y\n" else (2, 0))
    assert (sorted(study.path.rglob("*")) == before) == (answer != "y\n")
