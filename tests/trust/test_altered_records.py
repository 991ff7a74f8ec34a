"""A record that is edited fails its audit, whether or not the runner signs it again."""

import json
import shutil

import pytest
from forgery import Forger, lines_of, write_lines
from studies import CONTRACT, Study, troth
from watching import FINAL, TEACH, WRONG_PROBE, files_of, waiting


@pytest.fixture(scope="module")
def _refuted(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("refuted"), probe=WRONG_PROBE)
    assert study.finish().expect(0).json["verdicts"] == {"H1": "REFUTE"}
    return study


@pytest.fixture
def refuted(_refuted, tmp_path):
    return _refuted.copy(tmp_path / "refuted")


def test_identical_conditions_are_noted(tmp_path, finished):
    study = Study(tmp_path, probe="def probe(run, state, inputs):\n    return ['402'] * len(inputs)")
    assert "control and treated gave identical outputs" in study.finish().expect(0).text
    assert "identical outputs" in study.read("report/report.md")
    assert "identical outputs" not in finished.read("report/report.md")


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: [*lines[:4], lines[4].replace(b'"eyJ', b'"eyK'), *lines[5:]],
        lambda lines: [*lines[:4], lines[4].replace(b",", b", "), *lines[5:]],
        lambda lines: lines[:4] + lines[5:],
        lambda lines: lines[:4] + lines[3:],
        lambda lines: [*lines[:4], lines[5], lines[4], *lines[6:]],
        lambda lines: [*lines[:4], b"\n", *lines[4:]],
    ],
    ids=["edited", "respelled", "removed", "repeated", "reordered", "blank"],
)
def test_an_altered_line_is_named(finished, change):
    write_lines(finished, change(lines_of(finished)))
    for result in (finished.audit(), finished.run()):
        assert [finding["where"] for finding in result.expect(3).json["findings"]] == ["ledger/log.jsonl:5"]


def test_nothing_can_be_taken_from_another_study_with_the_same_keys(tmp_path):
    data = CONTRACT["data"] | {"holdout": CONTRACT["data"]["holdout"] | {"reused": True}}
    ours, theirs = Study(tmp_path, "ours", data=data), Study(tmp_path, "theirs", data=data)
    for study in (ours, theirs):
        study.finish().expect(0)
    spliced = ours.copy(tmp_path / "spliced")
    write_lines(spliced, lines_of(ours)[:8] + lines_of(theirs)[8:])
    assert "ledger/log.jsonl:9: " in spliced.audit().expect(3).text
    shutil.copytree(theirs.path / "report", ours.path / "report", dirs_exist_ok=True)
    assert "report/verdict.dsse.json" in ours.audit().expect(3).text


def test_every_evidence_file_is_named_when_edited_or_removed(finished):
    for name, content in files_of(finished.path / "ledger/evidence").items():
        path = finished.path / "ledger/evidence" / name
        path.write_bytes(content + b" ")
        assert name in finished.audit().expect(3).text
        path.unlink()
        if name.endswith(".safetensors"):
            assert finished.audit().expect(0).json["not_available"] == [name]
        else:
            assert name in finished.audit().expect(3).text
            assert name in finished.run().expect(3).text
        path.write_bytes(content)
    finished.audit().expect(0)


def test_a_forger_who_changes_nothing_passes(finished):
    Forger(finished).report()
    assert finished.audit("--relearn").expect(0).json["replay"] == "matched"


@pytest.mark.parametrize("name", ["report.md", "report.html", "verdict.json"])
def test_an_edited_report_fails_before_and_after_it_is_signed_again(refuted, name):
    refuted.edit(f"report/{name}", "REFUTE", "ACCEPT")
    assert f"report/{name}: this file was edited" in refuted.audit().expect(3).text
    Forger(refuted).sign_report()
    assert f"report/{name}" in refuted.audit().expect(3).text


def accepted(record):
    hypotheses = {"H1": record.hypotheses["H1"].model_copy(update={"verdict": "ACCEPT"})}
    return record.model_copy(update={"hypotheses": hypotheses})


def nudged(record):
    gain = record.metrics["gain"]
    return record.model_copy(update={"metrics": {"gain": gain.model_copy(update={"high": gain.high + 1e-6})}})


@pytest.mark.parametrize(("change", "named"), [(accepted, "hypotheses.H1.verdict"), (nudged, "metrics.gain.high")])
def test_a_lie_that_ledger_and_pages_all_repeat_is_computed_again(refuted, change, named):
    Forger(refuted).report(change)
    assert named in refuted.audit().expect(3).text


@pytest.mark.parametrize(("claimed", "exit_code", "code"), [("report/1", 3, "conduct"), ("report/99", 2, "version")])
def test_pages_that_claim_another_wording_get_no_verdict(refuted, claimed, exit_code, code):
    forger = Forger(refuted)
    forger.bodies("finish")[0]["report"] = claimed
    refuted.edit("report/report.md", "REFUTE", "ACCEPT")
    forger.sign_report()
    audited = refuted.audit().expect(exit_code)
    assert audited.codes == {code} and set(audited.json["verdicts"].values()) <= {"INVALID"}


def test_a_key_cannot_be_slipped_into_the_verdict_record(refuted):
    forger = Forger(refuted)
    content = json.dumps(refuted.record | {"overall": "ACCEPT"}).encode()
    forger.bodies("finish")[0]["record"] = forger.store(content)
    refuted.write("report/verdict.json", content)
    forger.sign_report()
    assert "overall" in refuted.audit().expect(3).text


def test_a_deviation_cannot_be_left_out_of_the_report(finished):
    finished.command("deviate", "--key", finished.runner, "--reason", "Oops.").expect(0)
    Forger(finished).report(lambda record: record.model_copy(update={"compliance": "clean", "deviations": ()}))
    assert "compliance" in finished.audit().expect(3).text


@pytest.mark.parametrize("hides_transcript", [False, True])
def test_invented_scores_fail_even_a_plain_audit(refuted, hides_transcript):
    forger = Forger(refuted)
    for cell in forger.cells("final", "treated"):
        hidden = {"transcript": forger.store(b"no key opens this", "age")} if hides_transcript else {}
        forger.rewrite(cell, columns={"score": [1.0] * 20}, **hidden)
    forger.report()
    assert refuted.record["verdicts"] == {"H1": "ACCEPT"}
    assert "final/treated/seed 0" in refuted.audit().expect(3).text


def test_the_holdout_cannot_be_kept_back_from_the_auditor(refuted):
    forger = Forger(refuted)
    forger.bodies("finish")[0]["published"] = {}
    (refuted.path / "data/holdout.jsonl").unlink()
    forger.sign_report()
    assert "has not been published" in refuted.audit().expect(3).text


def test_a_violation_cannot_be_signed_away(tmp_path):
    learn = "def learn(run, rows):\n    return {'factor': np.full(20, 2.0)}"
    study = Study(tmp_path, learn=learn, guards={"state_budget": {"parameters": 10}})
    study.finish().expect(4)
    forger = Forger(study)
    (cell,) = forger.cells("teach")
    cell["violated"] = False
    forger.rewrite(cell, checks={"state_budget": {"checked": 1}})
    forger.drop(*forger.bodies("finish"))
    forger.sign()
    shutil.rmtree(study.path / "report")
    assert "the record says that state_budget passed" in study.audit().expect(3).text


def test_a_runners_entry_cannot_claim_a_timestamp(finished):
    forger = Forger(finished)
    forger.entries[-2]["timestamp"] = "AAAA"
    forger.report()
    assert "names no authority" in finished.audit().expect(3).text


def test_a_cut_and_repeated_run_fails_against_any_head_from_the_lost_tail(tmp_path):
    study = Study(tmp_path, probe=WRONG_PROBE, phases=[TEACH, FINAL])
    frozen, lost = study.freeze().expect(0).json["head"], study.run().expect(0).json["head"]
    inner = study.entries()[5]["previous"]
    study.audit("--witness", frozen, "--witness", inner[:12], "--witness", lost.upper()).expect(0)
    write_lines(study, lines_of(study)[:1])
    (study.path / "data/holdout.jsonl").unlink()
    for result in (study.run(), study.audit()):
        assert "Its tail was cut" in result.expect(3).text
    shutil.rmtree(study.path / "report")
    for trace in study.path.glob("ledger/evidence/*.sealed"):
        trace.unlink()
    study.subject()
    assert study.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    study.audit("--witness", frozen).expect(0)
    for head in (lost, inner):
        assert study.audit("--witness", frozen, "--witness", head).expect(3).codes == {"witness"}


@pytest.mark.parametrize("head", ["", "abc", "z" * 64])
def test_a_head_that_would_prove_nothing_is_refused(finished, head):
    finished.audit("--witness", head).expect(2)


def test_an_unfinished_study_has_no_verdict_and_no_report(tmp_path, finished):
    study = waiting(tmp_path)
    assert study.audit().expect(5).json["verdicts"] == {}
    shutil.copytree(finished.path / "report", study.path / "report")
    assert study.audit().expect(3).codes == {"report"}


def test_a_zip_audits_like_its_folder_and_holds_no_stray_file(finished, tmp_path):
    finished.write("key", finished.runner.read_bytes())
    finished.write("ledger/evidence/stray.txt", "stray")
    archives = [tmp_path / "one.zip", tmp_path / "two.zip"]
    for archive in archives:
        finished.command("pack", archive).expect(0)
    assert archives[0].read_bytes() == archives[1].read_bytes()
    assert not {"key", "ledger/evidence/stray.txt"} & set(files_of(archives[0]))
    by_hand = shutil.make_archive(tmp_path / "by_hand", "zip", tmp_path, "finished")
    for archive in (archives[0], by_hand):
        audited = troth("audit", archive, "--trust", f"{finished.pi}.pub", "--replay", "--json").expect(0).json
        assert (audited["verdicts"], audited["head"]) == ({"H1": "ACCEPT"}, finished.status().json["head"])


def test_an_auditor_countersigns_only_a_report_that_verifies(finished, tmp_path):
    troth("keygen", auditor := tmp_path / "auditor").expect(0)
    spoiled = finished.copy(tmp_path / "spoiled")
    spoiled.edit("report/report.md", "ACCEPT", "TRIUMPH")
    spoiled.audit("--countersign", auditor).expect(3)
    assert not (spoiled.path / "report/countersignatures").exists()

    finished.audit("--replay", "--countersign", auditor).expect(0)
    audited = finished.audit().expect(0)
    assert audited.json["countersigned_by"] == [(tmp_path / "auditor.pub").read_text().strip()]
    assert "replay: matched" in audited.text
    finished.command("deviate", "--key", finished.runner, "--reason", "Afterwards.").expect(0)
    assert finished.audit().expect(6).json["countersigned_by"] == []

    (path,) = (finished.path / "report/countersignatures").iterdir()
    envelope = json.loads(path.read_text())
    envelope["signatures"][0]["sig"] = "A" * 86 + "=="
    path.write_text(json.dumps(envelope, separators=(",", ":")) + "\n")
    assert finished.audit().expect(3).codes == {"countersignature"}
