"""Only the PI opens the holdout, for one version of the code, and it is scored once."""

import io
import shutil

import pytest
from forgery import Forger
from studies import CONTRACT, LEARN, PROBE, Study
from watching import FINAL, SIGNOFF, TEACH, WRONG_PROBE, commit_all, git, in_the_clear, opened_by_runner, waiting

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
CRASH_ON_SEED_1 = PROBE.replace("    return", "    assert run.seed != 1\n    return")


@pytest.fixture(scope="module")
def _at_signoff(tmp_path_factory):
    return waiting(tmp_path_factory.mktemp("waiting"))


@pytest.fixture
def at_signoff(_at_signoff, tmp_path):
    return _at_signoff.copy(tmp_path / "waiting")


@pytest.mark.parametrize("command", [["approve", "--yes"], ["approve", "--refuse", "No."], ["unseal"]])
def test_the_runners_key_signs_nothing_of_the_pis(at_signoff, command):
    before = at_signoff.entries()
    assert at_signoff.command(*command, "--key", at_signoff.runner).expect(3).codes == {"untrusted"}
    at_signoff.run().expect(5)
    assert at_signoff.entries() == before


def test_a_sign_off_that_the_runner_writes_into_the_log_is_refused(at_signoff, tmp_path):
    approved = at_signoff.copy(tmp_path / "approved")
    approved.approve().expect(0)
    forger = Forger(at_signoff)
    forger.insert(len(forger.entries), approved.entries("signoff")[0]["body"])
    forger.sign()
    for result in (at_signoff.run(), at_signoff.audit()):
        assert "needs the PI's signature" in result.expect(3).text
    approved.run().expect(0)


def test_a_record_with_its_sign_off_left_out_fails(finished):
    forger = Forger(finished)
    forger.drop(*forger.bodies("signoff"))
    forger.sign_report()
    assert "before the PI had signed go" in finished.audit().expect(3).text


def test_a_sign_off_does_not_cover_other_states(finished):
    forger = Forger(finished)
    cell = forger.cells("teach")[0]
    forger.insert(-1, again := dict(cell))
    forger.rewrite(again, transcript=forger.store({"log": [{"loss": 1.0}]}))
    forger.sign_report()
    assert "was run again" in finished.audit().expect(3).text


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("n\n", 2), ("", 2)])
def test_approve_shows_the_terms_and_signs_only_on_a_yes(at_signoff, monkeypatch, answer, code):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert "20 sealed rows" in at_signoff.command("approve", "--key", at_signoff.pi).expect(code).err
    assert [entry["body"]["asked"] for entry in at_signoff.entries("signoff")] == [True] * (code == 0)
    assert len(opened_by_runner(at_signoff)) == (code == 0)


def test_the_pi_is_not_asked_to_sign_off_a_state_that_was_edited(at_signoff):
    state = next((at_signoff.path / "ledger/evidence").glob("*.safetensors"))
    state.write_bytes(state.read_bytes()[:-1] + b"\1")
    assert state.name in at_signoff.approve().expect(3).text


def test_nothing_shows_or_opens_the_holdout_before_the_sign_off(at_signoff, tmp_path):
    at_signoff.command("pack", tmp_path / "early.zip").expect(0)
    assert in_the_clear(at_signoff) == in_the_clear(at_signoff, tmp_path / "early.zip") == []
    assert opened_by_runner(at_signoff) == []
    at_signoff.approve().expect(0)
    assert (in_the_clear(at_signoff), len(opened_by_runner(at_signoff))) == ([], 1)
    at_signoff.run().expect(0)
    assert "data/holdout.jsonl" in in_the_clear(at_signoff)


@needs_git
@pytest.mark.parametrize("how", ["committed", "staged", "renamed", "grown", "removed", "from above"])
def test_a_holdout_that_git_holds_is_refused(study, how):
    rows = study.read("data/holdout.jsonl")
    if how == "renamed":
        (study.path / "data/holdout.jsonl").rename(study.path / "old.txt")
    if how == "staged":
        git(study.path, "init")
        git(study.path, "add", ".")
    else:
        commit_all(study.path.parent if how == "from above" else study.path)
    if how == "removed":
        git(study.path, "rm", "data/holdout.jsonl")
        git(study.path, "commit", "-m", "Hide it")
    study.write("data/holdout.jsonl", rows + '{"id": "x", "input": "double 7", "expected": "14"}\n' * (how == "grown"))
    assert "git history holds data/holdout.jsonl" in study.freeze().expect(2).text
    assert study.read("data/holdout.jsonl").startswith(rows)


@needs_git
def test_git_is_no_obstacle_where_it_lacks_the_holdout_or_the_contract_admits_it(tmp_path):
    ignored = Study(tmp_path, "ignored")
    ignored.write(".gitignore", "holdout.jsonl\n")
    data = CONTRACT["data"] | {"holdout": CONTRACT["data"]["holdout"] | {"public": True}}
    admitted = Study(tmp_path, "admitted", data=data)
    for study in (ignored, admitted):
        commit_all(study.path)
        study.freeze().expect(0)
    admitted.finish().expect(0)
    assert "admits that this sealed data is public" in admitted.read("report/report.md")


@pytest.mark.parametrize("name", ["subject.py", "helper.py", "tools/deep.py", "notes.txt"])
def test_any_edit_of_the_code_after_the_sign_off_needs_another(tmp_path, name):
    study = Study(tmp_path, top="import helper", assets=["notes.txt"])
    for path, text in {"helper.py": "import tools.deep\n", "tools/deep.py": "", "notes.txt": "", "idle.py": ""}.items():
        study.write(path, text)
    study.freeze().expect(0)
    study.run().expect(5)
    study.approve().expect(0)
    study.write("idle.py", "# Nothing imports this.")
    assert study.status().expect(0).json["run_again"] == []
    study.write(name, study.read(name) + "\n# An edit.\n")
    assert len(study.status().json["run_again"]) == 6
    assert "6 cells will run again" in study.run().expect(5).err
    assert not study.entries("opening")
    study.finish().expect(0)
    assert study.audit().expect(6).codes == {"signed_again"}
    assert f"Changed: {name}" in study.read("report/report.md")


def test_code_that_is_put_back_keeps_its_sign_off(at_signoff):
    at_signoff.approve().expect(0)
    at_signoff.subject(probe=WRONG_PROBE)
    at_signoff.run().expect(5)
    at_signoff.subject()
    assert at_signoff.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    at_signoff.audit("--replay").expect(0)


def test_a_finished_study_is_never_run_again(tmp_path):
    study = Study(tmp_path, probe=WRONG_PROBE)
    first = study.finish().expect(0).json
    assert first["verdicts"] == {"H1": "REFUTE"}
    assert study.run().expect(0).json["head"] == first["head"]
    study.subject()
    assert "finished" in study.run().expect(3).codes
    study.approve().expect(2)
    assert "subject.py" in study.audit().expect(3).text
    study.subject(probe=WRONG_PROBE)
    shutil.rmtree(study.path / "report")
    assert study.run().expect(0).json["verdicts"] == {"H1": "REFUTE"}
    assert len(study.entries("cell")) == 12
    study.audit().expect(0)


@pytest.mark.parametrize("phases", [[TEACH, SIGNOFF, FINAL], [TEACH, FINAL]], ids=["sign-off", "none"])
def test_other_code_on_a_holdout_that_was_scored_needs_the_pi_and_is_a_deviation(tmp_path, phases):
    study = Study(tmp_path, probe=CRASH_ON_SEED_1, phases=phases)
    study.finish().expect(1)
    study.subject()
    study.run().expect(5)
    assert "scored already" in study.approve().expect(0).text
    study.run().expect(0)
    assert study.audit().expect(6).codes == {"code_changed", *["signed_again"] * (len(study.entries("signoff")) > 1)}
    report = study.read("report/report.md")
    assert all(text in report for text in ("2 versions of the code", "1 crash", "2 openings", "Crashed in final"))


def test_a_second_result_for_a_cell_fails_the_audit(finished):
    forger = Forger(finished)
    forger.insert(-1, dict(forger.cells("final")[0]))
    forger.report()
    assert "was run again" in finished.audit().expect(3).text


def test_an_opening_cannot_be_left_out_or_misnamed(finished, tmp_path):
    hidden, misnamed = Forger(finished), Forger(finished.copy(tmp_path / "misnamed"))
    hidden.drop(*hidden.bodies("opening"))
    hidden.sign_report()
    assert "opening is not on record" in finished.audit().expect(3).text
    misnamed.bodies("opening")[0]["data"] = "other"  # which would spare the code its search for answers
    misnamed.report()
    assert "names no sealed data" in misnamed.study.audit().expect(3).text


def test_a_refusal_ends_the_study_blocked_with_the_holdout_still_sealed(at_signoff):
    at_signoff.approve("--refuse", "The code is a mess.").expect(0)
    assert at_signoff.run().expect(0).json["verdicts"] == {"H1": "BLOCKED"}
    assert "The code is a mess." in at_signoff.audit().expect(6).text
    assert in_the_clear(at_signoff) == opened_by_runner(at_signoff) == []
    at_signoff.approve().expect(0)
    assert at_signoff.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert at_signoff.audit().expect(6).codes == {"refusal"}


@pytest.fixture
def refused(at_signoff):
    at_signoff.approve("--refuse", "No.").expect(0)
    at_signoff.run().expect(0)
    return at_signoff


def test_a_study_that_is_taken_up_again_survives_a_crash_on_the_holdout(refused):
    refused.subject(probe=CRASH_ON_SEED_1)
    refused.finish().expect(1)
    assert refused.run().expect(1).json["verdicts"] == {}
    refused.audit().expect(1)
    refused.subject(top="# Mended.")
    assert refused.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert refused.audit().expect(6).codes == {"refusal", "code_changed", "signed_again"}


def test_a_study_that_is_taken_up_again_can_still_be_violated(refused):
    answers = {f"double the number {n}": str(2 * n) for n in range(201, 221)}
    refused.subject(LEARN, PROBE, top=f"ANSWERS = {answers}")
    refused.run().expect(5)
    assert refused.approve().expect(4).codes == {"sealed_answers"}
    refused.subject(probe="def probe(run, state, inputs):\n    return [float('nan')] * len(inputs)")
    assert refused.finish().expect(4).json["verdicts"] == {"H1": "INVALID"}
    refused.audit().expect(4)


def test_a_declared_deviation_shows_whenever_it_is_made_and_permits_nothing(at_signoff, finished):
    for study in (at_signoff, finished):
        study.command("deviate", "--key", study.pi, "--reason", "Not mine.").expect(3)
        study.command("deviate", "--key", study.runner, "--reason", "Another machine.").expect(0)
    at_signoff.run().expect(5)
    at_signoff.finish().expect(0)
    for study in (at_signoff, finished):
        assert "Another machine." in study.audit().expect(6).text
        assert "Another machine" in study.read("report/report.md")


def test_the_pi_is_told_when_earlier_code_crashed_with_the_holdout_in_hand(at_signoff):
    at_signoff.subject(probe="def probe(run, state, inputs):\n    raise ValueError(inputs)")
    at_signoff.finish().expect(1)
    at_signoff.subject()
    at_signoff.run().expect(5)
    assert "opened to earlier code" in at_signoff.approve().expect(0).text
    at_signoff.run().expect(0)
    assert at_signoff.audit().expect(6).codes == {"signed_again"}


@pytest.mark.parametrize(("first_try", "code"), [(PROBE, 0), (WRONG_PROBE, 6)], ids=["same results", "better results"])
def test_final_results_on_open_data_that_an_edit_replaces_are_a_deviation(tmp_path, first_try, code):
    data = CONTRACT["data"] | {"holdout": {"file": "data/holdout.jsonl"}}
    crashing = first_try.replace("    return", "    assert run.seed != 2\n    return")
    study = Study(tmp_path, data=data, phases=[TEACH, FINAL], probe=crashing)
    study.finish().expect(1)
    study.subject()
    study.run().expect(0)
    assert study.audit().expect(code).codes == ({"code_changed"} if code else set())


def test_a_failed_gate_that_is_tried_again_with_other_code_is_a_deviation(tmp_path):
    gate = [{"name": "dev", "probe": "lessons"}, {"name": "fit", "gate": "lessons.treated > 0.5"}]
    study = Study(tmp_path, phases=[TEACH, *gate, SIGNOFF, FINAL], probe=WRONG_PROBE)
    assert study.finish().expect(0).json["verdicts"] == {"H1": "BLOCKED"}
    study.subject()
    study.audit().expect(0)
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert "ended BLOCKED" in study.audit().expect(6).text
