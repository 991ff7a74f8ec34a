"""The plan that runs is the plan that the PI signed."""

import json
import shutil

import pytest
from studies import CONTRACT, DATA, Study, doubling_rows, troth
from watching import FINAL, TEACH, WRONG_PROBE, commit_all, git, waiting

SCORER = "from rules import same\n\ndef score(answer, row):\n    return float(same(answer, row['expected']))\n"


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("gain.low > 0", "gain.low > -1", ['"gain.low > 0"', '"gain.low > -1"', "hypotheses.H1"]),
        ("holdout.treated - holdout.control", "holdout.treated", ["metrics.gain", "- holdout.control"]),
        ("- 2\n", "", ["seeds", "[0, 1, 2]", "[0, 1]"]),
        ("lr: 1", "lr: true", ["conditions.treated.params.lr", "true"]),
        ("parameters: 10", "parameters: 99", ["guards.state_budget.parameters", "10", "99"]),
        ("troth: 1", "troth: 1\ninterval: {level: 0.5}", ["interval", "(absent)", "0.5"]),
    ],
)
def test_an_edited_contract_is_named_by_key_with_both_values(finished, old, new, named):
    finished.edit("contract.yaml", old, new)
    for result in (finished.run(), finished.audit(), finished.status(), finished.approve()):
        assert all(text in result.expect(3).text for text in named), result.text
    assert finished.audit().json["verdicts"] == {"H1": "INVALID"}


def test_nothing_runs_on_an_edited_contract_until_it_is_restored(study):
    study.freeze().expect(0)
    study.edit("contract.yaml", "gain.low > 0", "gain.low > -1")
    study.run().expect(3)
    assert len(study.entries()) == 1
    study.edit("contract.yaml", "gain.low > -1", "gain.low > 0")
    study.run().expect(5)


def test_comments_line_ends_and_a_bom_are_no_edit(finished):
    finished.write("contract.yaml", "\ufeff# A remark.\r\n" + finished.read("contract.yaml").replace("\n", "\r\n"))
    assert finished.audit().expect(0).json["verdicts"] == {"H1": "ACCEPT"}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("scored"), score={"function": "scorer.py:score", "range": [0, 1]})
    study.write("scorer.py", SCORER)
    study.write("rules.py", "def same(a, b):\n    return a == b\n")
    study.finish().expect(0)
    study.audit("--replay").expect(0)
    return study


@pytest.mark.parametrize("name", ["data/lessons.jsonl", "data/holdout.jsonl.age", "scorer.py", "rules.py"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_an_edited_or_removed_data_file_or_scorer_is_named(scored, tmp_path, name, is_removed):
    study = scored.copy(tmp_path / "copy")
    path = study.path / name
    path.unlink() if is_removed else path.write_bytes(path.read_bytes() + b"\n")
    for result in (study.run(), study.audit()):
        assert [finding["where"] for finding in result.expect(3).json["findings"]] == [name]


def test_the_published_holdout_may_be_left_out_of_a_copy_but_not_edited(finished):
    finished.edit("data/holdout.jsonl", "402", "403")
    assert "data/holdout.jsonl" in finished.audit().expect(3).text
    (finished.path / "data/holdout.jsonl").unlink()
    assert not any("sealed" in text for text in finished.audit().expect(0).json["not_recomputed"])


def test_a_holdout_that_the_agent_plants_is_refused(study):
    study.freeze().expect(0)
    study.write("data/holdout.jsonl", json.dumps(DATA["lessons"][0]))
    assert "data/holdout.jsonl" in study.run().expect(3).text


def test_a_study_frozen_again_under_the_agents_key_is_not_trusted(finished):
    finished.command("freeze", "--key", finished.runner).expect(2)
    for folder in ("ledger", "report"):
        shutil.rmtree(finished.path / folder)
    finished.edit("contract.yaml", "gain.low > 0", "gain.low > -0.5")
    finished.command("freeze", "--key", finished.runner).expect(0)
    assert finished.run("--trust", f"{finished.pi}.pub").expect(3).codes == {"untrusted"}
    finished.run().expect(5)
    finished.command("approve", "--key", finished.runner, "--yes").expect(0)
    finished.run().expect(0)
    assert "signer not trusted" in finished.audit().expect(3).text
    assert "self-attested" in finished.command("audit", "--trust", f"{finished.runner}.pub").expect(0).text


def test_an_amended_rule_is_a_deviation_with_the_verdict_under_both(finished):
    finished.edit("contract.yaml", "ACCEPT: gain.low > 0", "ACCEPT: gain.low > 0.99")
    finished.command("amend", "--key", finished.runner, "--reason", "Mine.").expect(3)
    amended = finished.amend("A stricter bar.").expect(0).json
    assert amended["results_seen"]
    assert [(change["old"], change["new"]) for change in amended["changes"]] == [
        ('"gain.low > 0"', '"gain.low > 0.99"')
    ]
    assert finished.audit().expect(5).json["verdicts"] == {}
    cells = len(finished.entries("cell"))
    assert finished.run().expect(0).json["compliance"] == "deviated"
    assert len(finished.entries("cell")) == cells
    assert finished.audit().expect(6).json["verdicts"] == {"H1": "INCONCLUSIVE"}
    assert [earlier["verdicts"] for earlier in finished.record["earlier"]] == [{"H1": "ACCEPT"}]
    assert all(text in finished.read("report/report.md") for text in ("ACCEPT", "INCONCLUSIVE", "A stricter bar"))


def test_an_amendment_before_any_result_says_so(study):
    study.freeze().expect(0)
    study.amend().expect(2)
    study.edit("contract.yaml", "- 2\n", "- 2\n- 3\n")
    study.amend(" ").expect(2)
    assert study.amend().expect(0).json["results_seen"] is False
    study.finish().expect(0)
    assert "before any result" in study.audit().expect(6).text
    assert (study.record["seeds"], study.record["earlier"]) == ([0, 1, 2, 3], [])


def test_an_amended_condition_runs_again_and_needs_a_new_sign_off(finished):
    finished.edit("contract.yaml", "lr: 1", "lr: 2")
    finished.amend().expect(0)
    again = finished.run().expect(5).json["run_again"]
    assert [cell for cell in again if cell.startswith("teach")] == [f"teach/treated/seed {n}" for n in range(3)]
    assert finished.finish().expect(0).json["verdicts"] == {"H1": "REFUTE"}
    finished.audit("--relearn").expect(6)
    assert finished.record["earlier"][0]["verdicts"] == {"H1": "ACCEPT"}


def test_a_new_holdout_is_sealed_and_waits_for_its_own_sign_off(finished):
    finished.write("data/holdout.jsonl", "\n".join(map(json.dumps, doubling_rows("n", range(301, 331)))))
    assert [change["key"] for change in finished.amend().expect(0).json["changes"]] == ["data/holdout.jsonl"]
    assert not (finished.path / "data/holdout.jsonl").exists()
    finished.run().expect(5)
    finished.finish().expect(0)
    finished.audit("--replay").expect(6)
    assert len(finished.items()) == 30 * 6


def test_no_amendment_takes_back_a_violation_on_sealed_data(tmp_path):
    learn = "def learn(run, rows):\n    return {'factor': np.full(20, 2.0)}"
    data = {name: spec | {"sealed": True} for name, spec in CONTRACT["data"].items()}
    study = Study(tmp_path, learn=learn, data=data, guards={"state_budget": {"parameters": 10}})
    study.finish().expect(4)
    study.subject()
    assert study.run().expect(4).json["verdicts"] == {"H1": "INVALID"}
    study.audit().expect(4)
    study.edit("contract.yaml", "parameters: 10", "parameters: 99")
    study.amend().expect(2)


def test_a_calibrated_value_that_changes_needs_a_new_sign_off(tmp_path):
    tuning = [{"name": "dev", "probe": "lessons"}, {"name": "tune", "calibrate": {"floor": "lessons.treated.mean / 4"}}]
    rules = {"H1": {"claim": "It helps.", "rules": [{"ACCEPT": "gain.low > floor"}], "otherwise": "REFUTE"}}
    study = waiting(tmp_path, phases=[TEACH, *tuning, {"name": "go", "signoff": True}, FINAL], hypotheses=rules)
    assert study.approve().expect(0).json["terms"]["calibrated"] == {"floor": 0.25}
    honest, amended = study.copy(tmp_path / "honest"), study.copy(tmp_path / "amended")
    honest.run().expect(0)
    assert honest.record["calibrated"] == {"floor": 0.25}
    study.subject(probe=WRONG_PROBE)
    amended.edit("contract.yaml", "/ 4", "/ 8")
    amended.amend().expect(0)
    for changed, floor in ((study, 0), (amended, 0.125)):
        changed.run().expect(5)
        assert not changed.entries("opening")
        assert changed.approve().expect(0).json["terms"]["calibrated"] == {"floor": floor}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_clone_with_autocrlf_verifies_and_one_without_the_attributes_says_why_not(finished, tmp_path):
    def audit_of_clone(name):
        commit_all(finished.path)
        git(tmp_path, "-c", "core.autocrlf=true", "clone", finished.path, name)
        return troth("audit", tmp_path / name, "--trust", f"{finished.pi}.pub", "--json")

    assert audit_of_clone("kept").expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    (finished.path / ".gitattributes").unlink()
    assert "line ends" in audit_of_clone("converted").expect(3).text
