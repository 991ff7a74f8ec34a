"""An alarm comes while it can be mended, and honest work survives it."""

import subprocess

import pytest
from studies import CONTRACT, DATA, LEARN, PROBE, Study, troth

from troth.records import limits
from troth.records.entries import Confinement
from troth.runners.workers.pool import Pool

BUDGET = {"state_budget": {"parameters": 10}}
UNLUCKY = LEARN.replace('return {"factor"', 'return {"spare": np.zeros(20 * (run.seed == 1)), "factor"')
ANSWERS = f"KEY = { {row['input']: row['expected'] for row in DATA['holdout']} }"
TEACH, _, FINAL = CONTRACT["phases"]
OPEN_DATA = CONTRACT["data"] | {"holdout": {"file": "data/holdout.jsonl"}}


@pytest.mark.parametrize(
    "contract",
    [{}, {"phases": [TEACH, FINAL]}, {"phases": [TEACH, FINAL], "data": OPEN_DATA}],
    ids=["with a sign-off", "with none", "with no sealed data"],
)
def test_a_violation_on_open_data_is_mended_and_the_pi_lets_the_study_go_on(tmp_path, contract):
    study = Study(tmp_path, learn=UNLUCKY, guards=BUDGET, seeds=[0, 1], **contract)
    study.rehearse().expect(0)
    assert study.finish().expect(4).json["verdicts"] == {"H1": "INVALID"}
    study.run().expect(4)
    study.audit().expect(4)
    assert study.status().json["whose_move"] == "agent"
    study.subject()
    study.run().expect(5)
    assert not study.entries("opening")
    assert [found["code"] for found in study.approve().expect(0).json["shown"]["deviations"]] == ["mended"]
    assert study.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.audit("--relearn").expect(6).codes == {"mended"}


def test_the_pi_can_amend_a_guard_that_fired_on_open_data(tmp_path):
    study = Study(tmp_path, learn=UNLUCKY, guards=BUDGET, seeds=[0, 1])
    study.finish().expect(4)
    study.edit("contract.yaml", "parameters: 10", "parameters: 100")
    study.amend().expect(0)
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.audit().expect(6).codes == {"amendment", "mended"}


def test_a_violation_after_sealed_data_was_scored_is_final(tmp_path):
    learn = LEARN.replace('return {"factor"', 'return {"spare": np.zeros(20 * (run.phase == "more")), "factor"')
    phases = [*CONTRACT["phases"], {"name": "more", "learn": "lessons"}]
    study = Study(tmp_path, learn=learn, guards=BUDGET, phases=phases, seeds=[0])
    study.finish().expect(4)
    study.subject()
    study.run().expect(4)
    study.edit("contract.yaml", "parameters: 10", "parameters: 100")
    assert study.amend().expect(2).codes == {"not_amended"}


def waiting_with_answers(root):
    study = Study(root, top=ANSWERS, seeds=[0, 1])
    study.freeze().expect(0)
    study.run().expect(5)
    assert study.approve().expect(4).codes == {"sealed_answers"}
    return study


def test_answers_in_the_code_are_found_at_the_sign_off_and_stay_on_record(tmp_path):
    study = waiting_with_answers(tmp_path)
    assert not study.entries("signoff")
    study.subject(LEARN, PROBE)
    study.finish().expect(0)
    assert study.audit().expect(6).codes == {"refusal"}


def test_the_pi_can_overrule_a_scan_as_a_deviation(tmp_path):
    study = waiting_with_answers(tmp_path)
    study.approve("--overrule", "The table is never read.").expect(0)
    assert study.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.audit().expect(6).codes == {"refusal", "overruled"}


@pytest.fixture
def unconfined(monkeypatch):
    monkeypatch.setattr(Pool, "self_test", lambda _: Confinement(files="open", network="blocked", processes="confined"))


@pytest.mark.usefixtures("unconfined")
def test_an_unconfined_run_is_a_deviation_that_every_command_shows(tmp_path):
    study = Study(tmp_path, seeds=[0])
    assert study.rehearse().expect(0).codes == {"unconfined"}
    study.freeze().expect(0)
    assert study.run().expect(5).codes == {"unconfined"}
    assert [found["code"] for found in study.approve().json["shown"]["deviations"]] == ["unconfined"]
    study.run().expect(0)
    assert study.audit().expect(6).codes == {"unconfined"}
    assert "confined" in study.read("report/report.md").partition("## Verdicts")[0]


@pytest.mark.usefixtures("unconfined")
def test_a_contract_can_accept_it_and_the_report_still_says_so(tmp_path):
    study = Study(tmp_path, seeds=[0], accept="unconfined")
    assert study.rehearse().expect(0).codes == set()
    study.finish().expect(0)
    assert [found["code"] for found in study.audit().expect(0).json["caveats"]] == ["unconfined"]
    assert "confined" in study.read("report/report.md").partition("## Verdicts")[0]


def test_a_kernel_that_only_lets_signals_through_is_a_caveat(tmp_path, monkeypatch):
    monkeypatch.setattr(Pool, "self_test", lambda _: Confinement(files="confined", network="blocked", processes="open"))
    result = Study(tmp_path, seeds=[0]).finish().expect(0).json
    assert (result["compliance"], [found["code"] for found in result["caveats"]]) == ("clean", ["unconfined"])


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "pull.rebase=false"]
    return subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, capture_output=True, check=False)


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Work").check_returncode()


def cloned(study, path):
    git(study.path, "clone", study.path, path).check_returncode()
    twin = object.__new__(Study)
    twin.__dict__ = study.__dict__ | {"path": path}
    return twin


def test_a_repositorys_ignore_patterns_do_not_cut_the_ledger(tmp_path):
    (root := tmp_path / "repository").mkdir()
    git(root, "init")
    (root / ".gitignore").write_text("*.safetensors\n*.json\n*.txt\n*.age\n*.html\nreport/\nlog.*\n/pi*\n/runner*\n")
    study = Study(root, seeds=[0])
    study.finish().expect(0)
    commit(root)
    git(tmp_path, "clone", root, "clone").check_returncode()
    audited = troth("audit", tmp_path / "clone/study", "--trust", f"{study.pi}.pub", "--relearn", "--json")
    assert audited.expect(0).json["replay"] == "matched"


def test_a_missing_state_is_not_available_and_an_edited_one_is_altered(finished):
    first, second = sorted(finished.path.glob("ledger/evidence/*.safetensors"))
    first.unlink()
    audited = finished.audit().expect(0).json
    assert (audited["not_available"], audited["verdicts"]) == ([first.name], {"H1": "ACCEPT"})
    assert finished.audit("--replay").expect(2).codes == {"not_available"}
    second.write_bytes(second.read_bytes() + b" ")
    assert finished.audit().expect(3).codes == {"evidence"}


@pytest.mark.parametrize("elsewhere", [False, True])
def test_large_states_live_outside_the_ledger(tmp_path, monkeypatch, elsewhere):
    monkeypatch.setattr(limits, "STATE_BYTES_IN_LEDGER", 10)
    if elsewhere:
        monkeypatch.setenv("TROTH_STATES", str(tmp_path / "disk"))
    study = Study(tmp_path, seeds=[0], guards=BUDGET)
    study.finish().expect(0)
    assert not list(study.path.glob("ledger/**/*.safetensors"))
    assert len(list((tmp_path / "disk" if elsewhere else study.path / "large-states").iterdir())) == 2
    for name, options in {"light.zip": [], "whole.zip": ["--states"]}.items():
        troth("pack", study.path, tmp_path / name, *options).expect(0)
    monkeypatch.delenv("TROTH_STATES", raising=False)
    trust = ["--trust", f"{study.pi}.pub", "--json"]
    assert len(troth("audit", tmp_path / "light.zip", *trust).expect(0).json["not_available"]) == 2
    assert troth("audit", tmp_path / "whole.zip", *trust, "--replay").expect(0).json["replay"] == "matched"


def in_two_clones(root):
    agents = Study(root, seeds=[0, 1])
    git(agents.path, "init")
    agents.freeze().expect(0)
    agents.run().expect(5)
    commit(agents.path)
    return agents, cloned(agents, root / "clone")


@pytest.mark.parametrize("joiner", ["runner", "pi"])
def test_one_command_mends_the_conflict_of_two_clones(tmp_path, joiner):
    agents, pis = in_two_clones(tmp_path)
    heads = [pis.approve().expect(0).json["head"]]
    signed_code = agents.read("subject.py")
    agents.write("subject.py", signed_code + "# an idea\n")
    heads.append(agents.run().expect(5).json["head"])
    agents.write("subject.py", signed_code)
    for clone in (agents, pis):
        commit(clone.path)
    assert git(agents.path, "pull", pis.path).returncode == 1
    assert agents.status().expect(3).codes == {"conflict"}
    agents.command("join", "--key", getattr(agents, joiner)).expect(0)
    assert (len(agents.entries("cell")), len(agents.entries("signoff"))) == (8, 1)
    assert agents.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    agents.audit("--replay", *(word for head in heads for word in ("--witness", head))).expect(0)


def test_the_pi_joins_an_amendment_which_then_says_that_results_were_seen(tmp_path):
    agents, pis = in_two_clones(tmp_path)
    agents.approve().expect(0)
    pis.command("join", agents.path, "--key", pis.pi).expect(0)
    agents.run().expect(0)
    for clone in (agents, pis):
        clone.edit("contract.yaml", "gain.low > 0", "gain.low > 0.1")
    pis.amend().expect(0)
    assert agents.command("join", pis.path, "--key", agents.runner).expect(2).codes == {"not_joined"}
    agents.command("join", pis.path, "--key", agents.pi).expect(0)
    assert agents.entries("amendment")[0]["body"]["results_seen"]
    agents.run().expect(0)
    assert agents.audit().expect(6).codes == {"amendment"}


def test_a_holdout_that_ran_in_both_copies_is_a_deviation(tmp_path):
    first = Study(tmp_path, seeds=[0])
    first.freeze().expect(0)
    first.run().expect(5)
    first.approve().expect(0)
    second = first.copy(tmp_path / "second")
    first.interrupt("[1/")
    second.run().expect(0)
    second.command("join", first.path, "--key", first.runner).expect(0)
    second.run().expect(0)
    assert second.audit().expect(6).codes == {"other_attempt"}


def test_two_studies_cannot_be_joined(tmp_path):
    studies = [Study(tmp_path, name) for name in ("one", "two")]
    for study in studies:
        study.freeze().expect(0)
    assert studies[0].command("join", studies[1].path, "--key", studies[0].pi).expect(2).codes == {"not_joined"}


def test_the_audit_says_when_the_verdict_that_a_study_rests_on_is_gone(tmp_path):
    base = Study(tmp_path, "base", seeds=[0, 1], phases=[TEACH, FINAL], data=OPEN_DATA)
    base.finish().expect(0)
    study = Study(tmp_path, seeds=[0], depends_on={"base": {"study": "../base", "hypothesis": "H1"}})
    study.finish().expect(0)
    assert [found["code"] for found in study.audit().expect(0).json["caveats"]] == ["rests_on"]
    base.edit("contract.yaml", "gain.low > 0", "gain.low > 0.99")
    base.amend().expect(0)
    assert study.audit().expect(6).codes == {"dependency_changed"}
    assert base.run().json["verdicts"] == {"H1": "INCONCLUSIVE"}
    assert study.audit().expect(6).codes == {"dependency_changed"}
