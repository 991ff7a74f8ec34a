"""`status` names the next step, and whose it is, in every state."""

import shutil

import pytest
from studies import CONTRACT, DATA, Study, troth

SMALL = {"seeds": [0]}


def move(study, code, command):
    printed = study.status().expect(code).json
    assert printed["whose_move"] in printed["next_step"].split()[:2]
    assert command in printed["next_step"]
    plain = troth("status", study.path)
    assert f"Next: {printed['next_step']}" in plain.out + plain.err
    return printed["state"], printed["whose_move"]


def test_before_the_freeze(study):
    assert move(study, 0, "troth freeze") == ("unfrozen", "PI")
    (study.path / "subject.py").unlink()
    assert move(study, 0, "troth try") == ("unfrozen", "agent")
    study.edit("contract.yaml", "holdout.treated", "holdout.treatd")
    assert move(study, 2, "troth check") == ("invalid", "PI")
    assert "treatd" in study.status().text
    (study.path / "contract.yaml").unlink()
    assert move(study, 2, "troth init") == ("missing", "PI")
    shutil.rmtree(study.path)
    assert move(study, 2, "troth init") == ("missing", "PI")


def test_through_a_crash_and_a_refusal(tmp_path):
    study = Study(tmp_path, learn="def learn(run, rows): raise KeyError('slip')", **SMALL)
    study.freeze().expect(0)
    assert move(study, 0, "troth run") == ("ready", "agent")
    study.run().expect(1)
    assert move(study, 1, "troth run") == ("crashed", "agent")
    assert "slip" in study.status().text
    (study.path / "subject.py").unlink()
    assert move(study, 1, "mends the code") == ("crashed", "agent")
    study.subject()
    study.run().expect(5)
    assert move(study, 5, "troth approve") == ("waiting", "PI")
    study.approve("--refuse", "Not like that.").expect(0)
    assert move(study, 0, "changes the code") == ("blocked", "agent")
    assert "Not like that." in study.status().text
    study.run().expect(0)
    assert move(study, 0, "change the code") == ("blocked", "agent")


def test_after_a_gate_has_failed(tmp_path):
    teach, *rest = CONTRACT["phases"]
    gate = [{"name": "tune", "probe": "lessons"}, {"name": "able", "gate": "tune.control.mean > 0.5"}]
    study = Study(tmp_path, phases=[teach, *gate, *rest], **SMALL)
    assert study.finish().expect(0).json["verdicts"] == {"H1": "BLOCKED"}
    assert move(study, 0, "troth audit") == ("blocked", "PI")


def test_after_a_violation(tmp_path):
    learn = "def learn(run, rows): return {'factor': np.ones(5)}"
    study = Study(tmp_path, learn=learn, guards={"state_budget": {"parameters": 2}}, **SMALL)
    study.finish().expect(4)
    assert move(study, 4, "mends the code") == ("violated", "agent")
    sealed = {name: spec | {"sealed": True} for name, spec in CONTRACT["data"].items()}
    rows = {name: [row | {"input": f"now {row['input']}"} for row in own] for name, own in DATA.items()}
    study = Study(tmp_path, "sealed", rows=rows, learn=learn, data=sealed, guards=study.contract["guards"], **SMALL)
    study.finish().expect(4)
    assert move(study, 4, "new study") == ("violated", "PI")
    study.write("ledger/report.writing", "")
    assert move(study, 4, "troth run") == ("violated", "agent")


def test_after_a_freeze_was_cut_short(study):
    study.freeze().expect(0)
    study.write("ledger/data.sealing", "1")
    assert move(study, 1, "seal the data") == ("crashed", "PI")


@pytest.mark.parametrize(
    ("spoil", "code", "command", "expected"),
    [
        (lambda s: None, 0, "troth audit", ("finished", "auditor")),
        (lambda s: s.edit("contract.yaml", "< 0.3", "< 0.2"), 3, "troth amend", ("altered", "PI")),
        (lambda s: s.write("data/lessons.jsonl", "{}"), 3, "troth amend", ("altered", "PI")),
        (lambda s: s.write("subject.py", ""), 3, "restores the code", ("altered", "agent")),
        (lambda s: s.edit("ledger/log.jsonl", '"sig":"', '"sig":"AAAA'), 3, "intact copy", ("altered", "PI")),
        (lambda s: (s.path / "ledger/log.jsonl").unlink(), 3, "intact copy", ("altered", "PI")),
        (
            lambda s: s.write("ledger/log.jsonl", s.read("ledger/log.jsonl") + '{"pay'),
            1,
            "troth run",
            ("crashed", "agent"),
        ),
        (lambda s: s.write("ledger/report.writing", ""), 1, "troth run", ("crashed", "agent")),
    ],
)
def test_after_the_report(finished, spoil, code, command, expected):
    spoil(finished)
    assert move(finished, code, command) == expected
    assert (finished.audit().code == 0) == (code == 0)
