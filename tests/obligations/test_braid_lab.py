"""The ready study braid_lab: its published values, and that its checks can fail."""

import runpy
from pathlib import Path

import pytest
from studies import Study, troth

LAB = Path(__file__).parents[2] / "specs/braid_lab/lab.py"


def results(reset, old="", new="", folder=None):
    source = LAB
    if old:
        assert old in LAB.read_text()
        (source := folder / "lab.py").write_text(LAB.read_text().replace(old, new))
    lab = runpy.run_path(str(source))
    return lab["results"](lab["Settings"](reset=reset))


@pytest.mark.parametrize(
    ("reset", "slow"), [("none", 0.3150672474), ("selective", 0.3150672474), ("global", 0.1909841689)]
)
def test_the_labs_states(reset, slow):
    own = results(reset)
    assert (own["mixed_state"], own["slow_state"]) == pytest.approx((0.4606241598, slow), abs=1e-10)


def test_a_leak_shows_though_the_last_mode_is_right():
    assert [(own["event_ok"], own["leaked"]) for own in map(results, ("none", "selective"))] == [(1, 1), (1, 0)]


def test_a_level_above_zero_does_not_pass_for_a_trend(tmp_path):
    assert results("selective")["trend_ok"]
    level_only = results("selective", "return together /", "return self.level or together /", tmp_path)
    assert level_only["slow_state"] > 0
    assert not level_only["trend_ok"]


def test_the_study_runs_and_a_reset_that_leaks_refutes_the_fork(tmp_path):
    study = Study(tmp_path, rows={})
    study.path = tmp_path / "lab"
    troth("init", study.path, "--example", "braid_lab").expect(0)
    study.edit("contract.yaml", "seeds: [0, 1, 2]", "seeds: [0]")
    assert study.finish().expect(0).json["verdicts"] == dict.fromkeys(("flight", "lesions", "fork", "lab"), "ACCEPT")
    study.audit().expect(0)
    study.edit("contract.yaml", 'zero: ["local.*", "event.*"],', 'zero: ["local.*"],')
    study.amend().expect(0)
    assert study.run().expect(0).json["verdicts"]["fork"] == "REFUTE"
