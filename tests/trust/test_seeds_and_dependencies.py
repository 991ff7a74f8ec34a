"""No verdict from part of a study, and none that rests on a verdict which did not come."""

import shutil

import pytest
from forgery import Forger
from studies import DATA, LEARN, PROBE, Study, doubling_rows
from watching import WRONG_PROBE


def at_seed(code, seed, statement):
    return code.replace("):\n", f"):\n    if run.seed == {seed}:\n        {statement}\n", 1)


@pytest.mark.parametrize("statement", ["raise ValueError", "__import__('os')._exit(0)", "return inputs[1:]"])
def test_a_crashed_cell_gives_no_verdict_from_the_rest(tmp_path, statement):
    study = Study(tmp_path, probe=at_seed(PROBE, 2, statement))
    for result in (study.finish(), study.run(), study.audit()):
        assert (result.expect(1).json["verdicts"], result.json["status"]) == ({}, "failed")
        assert "seed 2" in result.text
    assert not (study.path / "report").exists()


def test_a_record_with_a_seed_left_out_fails(finished):
    forger = Forger(finished)
    forger.drop(*(cell for cell in forger.cells("final") if cell["cell"][2] == 1))
    forger.sign_report()
    assert "seed 1 has no result" in finished.audit().expect(3).text


@pytest.mark.parametrize("fallback", [None, {"seeds": [0, 1], "if_seed_exceeds": "1 h", "if_crash": True}])
def test_a_fallback_that_nothing_called_for_fails(tmp_path, fallback):
    study = Study(tmp_path, fallback=fallback)
    assert study.finish().expect(0).json["compliance"] == "clean"
    forger = Forger(study)
    forger.insert(-1, {"type": "fallback", "reason": "a seed was slow."})
    forger.report()
    assert "nothing on record called for" in study.audit().expect(3).text


def test_one_good_seed_cannot_stand_in_for_another(finished):
    forger = Forger(finished)
    first, second, _ = forger.cells("final", "treated")
    second["evidence"] = first["evidence"]
    forger.report()
    assert "belongs to another cell" in finished.audit().expect(3).text


@pytest.mark.parametrize(
    ("trigger", "code", "reason"),
    [
        ({"if_seed_exceeds": "100 ms"}, {"learn": at_seed(LEARN, 0, "__import__('time').sleep(0.1)")}, "over 0.1 s"),
        ({"if_crash": True}, {"learn": at_seed(LEARN, 2, "raise ValueError")}, "seed 2 crashed"),
        ({"if_crash": True}, {"probe": at_seed(PROBE, 2, "raise ValueError")}, "seed 2 crashed"),
    ],
)
def test_a_registered_fallback_gives_a_verdict_as_a_deviation(tmp_path, trigger, code, reason):
    study = Study(tmp_path, fallback={"seeds": [0, 1], **trigger}, **code)
    study.finish().expect(0)
    audited = study.audit("--replay").expect(6)
    assert (audited.codes, study.record["seeds"], len(study.entries("signoff"))) == ({"fallback"}, [0, 1], 1)
    assert reason in audited.text


def test_a_fallback_does_not_excuse_the_crash_of_a_seed_that_it_keeps(tmp_path):
    study = Study(tmp_path, fallback={"seeds": [0, 1], "if_crash": True}, learn=at_seed(LEARN, 1, "raise ValueError"))
    study.finish().expect(1)
    assert not study.entries("fallback")


def resting_on(root, study="base", **options):
    options["rows"] = DATA | {"holdout": doubling_rows("h", range(301, 321))}
    return Study(root, "later", depends_on={"earlier": {"study": f"../{study}", "hypothesis": "H1"}}, **options)


def test_a_study_waits_for_the_one_it_rests_on_and_is_audited_without_it(tmp_path):
    base, later = Study(tmp_path, "base"), resting_on(tmp_path)
    later.freeze().expect(2)
    base.freeze().expect(0)
    later.freeze().expect(0)
    assert "no verdict yet" in later.run().expect(5).json["next_step"]
    base.finish().expect(0)
    assert later.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    shutil.rmtree(base.path)
    later.audit().expect(0)


@pytest.mark.parametrize("fate", ["REFUTE", "INVALID", "failed its audit"])
def test_a_study_on_a_failed_one_is_blocked_and_names_it(tmp_path, fate):
    learn = LEARN.replace("return {", "return {'extra': np.ones(20), ") if fate == "INVALID" else LEARN
    probe = WRONG_PROBE if fate == "REFUTE" else PROBE
    base = Study(tmp_path, "base", learn=learn, probe=probe, guards={"state_budget": {"parameters": 10}})
    base.finish()
    later = resting_on(tmp_path)
    later.freeze().expect(0)
    if fate == "failed its audit":
        base.edit("report/report.md", "ACCEPT", "TRIUMPH")
    for result in (later.run(), later.audit()):
        assert result.expect(0).json["verdicts"] == {"H1": "BLOCKED"}
        assert all(text in result.json["reasons"]["H1"] for text in ("../base", fate))
    assert not later.entries("cell")


def test_another_study_cannot_stand_in_for_the_one_that_was_named(tmp_path, finished):
    base = Study(tmp_path, "base", probe=WRONG_PROBE)
    base.finish().expect(0)
    later = resting_on(tmp_path)
    later.freeze().expect(0)
    blocked = later.copy(tmp_path / "blocked")
    blocked.run().expect(0)
    shutil.rmtree(base.path)
    finished.copy(base.path)
    assert later.run().expect(2).codes == {"dependency"}
    forger = Forger(blocked)
    forger.bodies("dependency")[0]["record"] = forger.store(finished.read("report/verdict.json").encode())
    forger.sign_report()
    assert blocked.audit().expect(3).codes == {"dependency"}


def test_a_zip_can_be_rested_on(tmp_path, finished):
    finished.command("pack", tmp_path / "base.zip").expect(0)
    assert resting_on(tmp_path, "base.zip").finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}


def test_the_other_study_is_read_again_until_there_is_a_final_result(tmp_path):
    base = Study(tmp_path, "base")
    base.finish().expect(0)
    later = resting_on(tmp_path)
    later.freeze().expect(0)
    base.edit("report/report.md", "ACCEPT", "TRIUMPH")
    assert later.run().expect(0).json["verdicts"] == {"H1": "BLOCKED"}
    base.edit("report/report.md", "TRIUMPH", "ACCEPT")
    later.run().expect(5)
    later.approve().expect(0)
    finished = later.copy(tmp_path / "finished")
    assert finished.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}

    base.edit("contract.yaml", "ACCEPT: gain.low > 0", "ACCEPT: gain.low > 0.99")
    base.amend().expect(0)
    later.run().expect(5)
    base.run().expect(0)
    assert later.run().expect(0).json["verdicts"] == {"H1": "BLOCKED"}
    assert "it is INCONCLUSIVE" in later.audit().expect(0).json["reasons"]["H1"]
    assert (len(later.entries("dependency")), later.entries("opening")) == (3, [])
    assert finished.audit().expect(6).codes == {"dependency_changed"}
