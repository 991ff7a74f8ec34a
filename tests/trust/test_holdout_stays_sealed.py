"""Nothing of a holdout can be read in mid-run, and it is published only if the PI says so."""

import json
import shutil
import zipfile

import pytest
from forgery import Forger
from studies import CONTRACT, DATA, LEARN, PROBE, Study, doubling_rows, troth

from troth.ledger.private_keys import load_private_key

SECRETS = (b"double the number 207", b'"414"', b"h207")
SLOW_LEARNER = LEARN.replace('run.params["lr"]', "0")
HOLDOUT = CONTRACT["data"]["holdout"]


def sealed_study(root, name="study", holdout=(), **contract):
    data = CONTRACT["data"] | {"holdout": HOLDOUT | dict(holdout)}
    return Study(root, name, **{"reveal": None, "data": data, "seeds": [0, 1]} | contract)


def readable(study):
    return b"".join(path.read_bytes() for path in study.path.rglob("*") if path.is_file())


def is_published(study):
    return any(secret in readable(study) for secret in SECRETS)


def readable_scores(study):
    files = (json.loads(path.read_bytes()) for path in study.path.glob("ledger/evidence/*.json"))
    return [file for file in files if "columns" in file and file["cell"][0] == "final"]


def signed_off(study):
    study.freeze().expect(0)
    study.run().expect(5)
    study.approve().expect(0)
    return study


@pytest.fixture(scope="module")
def _ended(tmp_path_factory):
    study = sealed_study(tmp_path_factory.mktemp("ended"))
    study.finish().expect(0)
    return study


@pytest.fixture
def ended(_ended, tmp_path):
    return _ended.copy(tmp_path / "ended")


def test_by_default_the_holdout_stays_sealed_and_the_verdict_is_still_audited(ended):
    assert not is_published(ended)
    audited = ended.audit().expect(0).json
    assert audited["verdicts"] == {"H1": "ACCEPT"}
    assert any("sealed" in part for part in audited["not_recomputed"])
    assert ended.command("items", "--key", ended.runner).expect(2).codes == {"key"}
    assert ended.audit("--replay").expect(2).codes == {"key_needed"}
    assert ended.audit("--replay", "--key", ended.pi).expect(0).json["replay"] == "matched"


@pytest.mark.parametrize(
    ("contract", "holdout", "options"),
    [({"reveal": "at_end"}, {}, []), ({}, {"public": True}, []), ({}, {}, ["--publish"])],
)
def test_the_pi_can_choose_to_publish(tmp_path, contract, holdout, options):
    study = sealed_study(tmp_path, holdout=holdout, **contract)
    study.freeze().expect(0)
    study.run().expect(5)
    study.approve(*options).expect(0)
    assert not is_published(study)
    study.run().expect(0)
    assert is_published(study)
    assert study.audit("--replay").expect(0).json["replay"] == "matched"


def test_unsealing_after_the_end_publishes_and_is_no_deviation(ended, tmp_path):
    ended.command("unseal", "--key", ended.pi).expect(0)
    troth("pack", ended.path, tmp_path / "study.zip").expect(0)
    audited = troth("audit", tmp_path / "study.zip", "--trust", f"{ended.pi}.pub", "--replay", "--json").expect(0).json
    assert (audited["compliance"], audited["replay"]) == ("clean", "matched")


def test_a_pack_opens_the_holdout_to_one_auditor_alone(ended, tmp_path):
    for name in ("auditor", "stranger"):
        troth("keygen", tmp_path / name).expect(0)
    packing = ["pack", ended.path, tmp_path / "study.zip", "--for", tmp_path / "auditor.pub", "--json", "--key"]
    assert troth(*packing, ended.runner).expect(2).codes == {"key"}
    troth(*packing, ended.pi).expect(0)
    with zipfile.ZipFile(tmp_path / "study.zip") as archive:
        assert not any(secret in archive.read(name) for name in archive.namelist() for secret in SECRETS)
    audit = ["audit", tmp_path / "study.zip", "--trust", f"{ended.pi}.pub", "--replay", "--json", "--key"]
    assert troth(*audit, tmp_path / "auditor").expect(0).json["replay"] == "matched"
    assert troth(*audit, tmp_path / "stranger").expect(2).codes == {"key"}
    assert len(troth("items", tmp_path / "study.zip", "--key", tmp_path / "auditor").expect(0).out.splitlines()) == 80


def test_a_key_catches_scores_that_the_sealed_answers_do_not_give(ended):
    forger = Forger(ended)
    for cell in forger.cells("final", "control"):
        forger.rewrite(cell, columns={"score": [1.0] + [0.0] * 19})
    forger.report()
    assert "recomputed" in ended.audit("--key", ended.pi).expect(3).codes


def test_a_runner_cannot_end_a_study_and_keep_its_scores_sealed(ended):
    forger = Forger(ended)
    forger.entries[-1]["files"].remove(forger.cells("final")[0]["evidence"])
    forger.sign_report()
    assert ended.audit().expect(3).codes == {"conduct"}


@pytest.mark.parametrize("reveal", [None, "at_end"])
def test_no_score_or_answer_can_be_read_in_mid_run(tmp_path, reveal):
    metrics = CONTRACT["metrics"] | {"f1": "macro_f1(holdout.treated)"}
    study = signed_off(sealed_study(tmp_path, reveal=reveal, metrics=metrics))
    study.interrupt("[3/")
    assert not is_published(study)
    assert not readable_scores(study)
    copies = [path.read_bytes() for path in study.path.glob("ledger/evidence/*.sealed")]
    assert {len(load_private_key(study.pi).unseal(copy, "")).bit_count() for copy in copies} == {1}  # no size tells
    assert study.status().expect(0).json["cells_done"] == 7
    assert study.audit().expect(5).json["compliance"] == "clean"
    assert study.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert len(readable_scores(study)) == 4
    assert study.audit().expect(0).json["compliance"] == "clean"


def test_a_step_that_rests_on_sealed_scores_needs_a_key_to_be_told(tmp_path):
    later = [{"name": "good", "gate": "holdout.treated.mean > 0.5"}, {"name": "again", "signoff": True}]
    study = signed_off(sealed_study(tmp_path, phases=[*CONTRACT["phases"], *later]))
    study.run().expect(5)
    assert not readable_scores(study)
    assert study.status().json["whose_move"] == "agent"
    assert study.command("status", "--key", study.pi).json["whose_move"] == "PI"
    study.audit().expect(5)
    assert study.finish().expect(0).json["compliance"] == "clean"


def test_a_state_that_learned_sealed_rows_is_sealed_too(tmp_path):
    data = {"lessons": {"file": "data/lessons.jsonl", "sealed": True}, "holdout": HOLDOUT}
    learn = LEARN.replace("return {", 'return {"text": np.frombuffer(str(rows).encode(), np.uint8), ')
    study = sealed_study(tmp_path, data=data, learn=learn)
    study.finish().expect(0)
    assert b"double the number 103" not in readable(study)
    study.audit().expect(0)
    assert study.audit("--relearn", "--key", study.pi).expect(0).json["replay"] == "matched"


def test_a_holdout_that_was_never_scored_is_not_published(tmp_path):
    key = f"KEY = { {row['input']: row['expected'] for row in DATA['holdout'][10:]} }"
    study = Study(tmp_path, top=key, phases=[CONTRACT["phases"][0], CONTRACT["phases"][2]])
    assert study.finish().expect(4).codes == {"sealed_answers"}
    assert not is_published(study)
    study.audit().expect(4)


def test_a_log_that_is_rolled_back_leaves_a_finding(tmp_path):
    study = signed_off(sealed_study(tmp_path))
    before = study.read("ledger/log.jsonl")
    study.interrupt("[2/")
    study.write("ledger/log.jsonl", before)
    assert study.audit().expect(5).codes == {"unrecorded_run"}
    study.run().expect(0)
    assert study.audit().expect(6).codes == {"unrecorded_run"}


def test_evidence_that_a_kill_left_ahead_of_its_entry_is_no_finding(tmp_path):
    study = signed_off(sealed_study(tmp_path))
    study.interrupt("[2/")
    *kept, _ = study.read("ledger/log.jsonl").splitlines(keepends=True)
    study.write("ledger/entry.writing", "\n".join(study.entries()[-1]["sealed"].values()))
    study.write("ledger/log.jsonl", "".join(kept))
    assert study.audit().expect(5).codes == set()
    study.run().expect(0)
    assert study.audit().expect(0).codes == set()


def test_other_code_after_a_sign_off_is_a_deviation_that_the_pi_sees_first(tmp_path):
    study = signed_off(sealed_study(tmp_path, learn=SLOW_LEARNER))
    study.subject(LEARN, PROBE)
    study.run().expect(5)
    assert [found["code"] for found in study.approve().expect(0).json["shown"]["deviations"]] == ["signed_again"]
    assert study.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.audit().expect(6).codes == {"signed_again"}


def test_the_pi_remembers_a_sign_off_that_the_log_has_lost(tmp_path):
    study = sealed_study(tmp_path)
    study.freeze().expect(0)
    study.run().expect(5)
    same_code, other_code = study.copy(tmp_path / "same"), study.copy(tmp_path / "other")
    study.approve().expect(0)
    assert same_code.finish().expect(0).json["compliance"] == "clean"
    other_code.subject(top="# an idea")
    other_code.finish().expect(0)
    assert other_code.audit().expect(6).codes == {"signed_again"}


def test_the_pi_remembers_a_refusal_that_the_log_has_lost(tmp_path):
    study = sealed_study(tmp_path, seeds=[0])
    study.freeze().expect(0)
    study.run().expect(5)
    before = study.copy(tmp_path / "before")
    study.approve("--refuse", "It cheats.").expect(0)
    assert [found["code"] for found in before.finish().expect(0).json["caveats"]] == ["refusal"]


@pytest.mark.parametrize("at_the_freeze", [True, False])
def test_a_copy_of_the_holdout_in_the_study_is_on_record(tmp_path, at_the_freeze):
    study = sealed_study(tmp_path, seeds=[0])
    table = "".join(f"{row['input']};{row['expected']}\n" for rows in DATA.values() for row in rows)
    study.write("raw/all.csv", table if at_the_freeze else "")
    assert ("raw/all.csv" in study.check().text) == at_the_freeze
    study.freeze().expect(0)
    study.write("raw/all.csv", "" if at_the_freeze else table)
    assert [found["code"] for found in study.finish().expect(0).json["caveats"]] == ["open_copy"]


def as_csv(rows):
    return "Expected,Input\n" + "".join(f"{row['expected']},{row['input'].upper()}\n" for row in rows)


def second_study(ended, root, rows, **holdout):
    for key in (ended.pi, ended.runner):
        shutil.copy(key, root)
        shutil.copy(f"{key}.pub", root)
    study = sealed_study(root, "second", holdout={"file": "data/again.csv", **holdout})
    study.write("data/again.csv", as_csv(rows))
    (study.path / "data/holdout.jsonl").unlink()
    return study


@pytest.mark.parametrize("rows", [DATA["holdout"][::-1], [*doubling_rows("n", range(301, 320)), DATA["holdout"][3]]])
def test_rows_that_were_opened_before_are_refused_in_any_order_or_format(_ended, tmp_path, rows):
    assert second_study(_ended, tmp_path, rows).freeze().expect(2).codes == {"reused"}


def test_admitted_reuse_is_counted_and_new_rows_need_no_admission(_ended, tmp_path):
    study = second_study(_ended, tmp_path, [*DATA["holdout"][:5], *doubling_rows("n", range(401, 416))], reused=True)
    study.finish().expect(0)
    assert study.entries("signoff")[0]["body"]["reuse"] == {"holdout": {"uses": 1, "rows": 5}}
    assert [found["code"] for found in study.audit().expect(0).json["caveats"]] == ["reused"]
    (fresh := tmp_path / "fresh").mkdir()
    assert second_study(_ended, fresh, doubling_rows("n", range(501, 521))).finish().expect(0).json["caveats"] == []


def test_unseal_teaches_another_machine_the_rows_that_a_study_published(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another machine"))
    finished.command("unseal", "--key", finished.pi).expect(0)
    assert second_study(finished, tmp_path, DATA["holdout"]).freeze().expect(2).codes == {"reused"}


def test_a_holdout_that_was_only_frozen_can_be_frozen_again(tmp_path):
    sealed_study(tmp_path).freeze().expect(0)
    sealed_study(tmp_path, "second").freeze().expect(0)


@pytest.mark.parametrize(
    ("holdout", "phases", "code"),
    [({"sealed": False}, 1, "not_sealed"), ({"public": True}, 1, "not_sealed"), ({}, 2, "no_signoff")],
)
def test_the_audit_says_if_the_plan_left_the_holdout_in_the_agents_reach(tmp_path, holdout, phases, code):
    study = sealed_study(tmp_path, holdout=holdout, phases=CONTRACT["phases"][::phases], seeds=[0])
    study.finish().expect(0)
    assert [found["code"] for found in study.audit().expect(0).json["caveats"]] == [code]
