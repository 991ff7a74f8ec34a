"""`troth verify` checks what was signed, and `audit --recompile` that the contract gives the signed plan."""

import zipfile

import pytest
from forgery import Forger, lines_of, write_lines
from formats_kit import plan_of, released, verify
from studies import troth


@pytest.fixture(params=["format 1", "format 2"])
def record(request, tmp_path):
    return released(tmp_path, "finished") if request.param == "format 1" else request.getfixturevalue("finished")


def test_an_honest_record_verifies_in_a_folder_and_once_packed(record, tmp_path):
    head = record.audit().expect(0).json["head"]
    verified = verify(record, "--witness", head).expect(0).json
    assert (verified["head"], verified["entries"], verified["verdicts"]) == (head, len(lines_of(record)), {})
    record.command("pack", tmp_path / "packed.zip").expect(0)
    record.path = tmp_path / "packed.zip"
    assert verify(record, "--witness", head).expect(0).json == verified


@pytest.mark.parametrize(
    "name",
    ["frozen", "killed", "amended_after_results", "invalid", "never_revealed", "streams", "obligations_violated"],
)
def test_a_record_verifies_whatever_its_state_or_verdict(tmp_path, name):
    assert verify(released(tmp_path, name)).expect(0).codes == set()


def test_a_torn_line_is_a_crash_and_no_tampering(tmp_path):
    assert verify(released(tmp_path, "torn")).expect(1).codes == {"crash"}


def test_a_changed_byte_in_any_signed_file_fails(record):
    codes = {"contract.yaml": "frozen_contract", "data": "frozen_file", "report": "report", "ledger/log": "ledger"}
    codes["ledger/evidence"] = "evidence"
    for start, code in codes.items():
        files = [file for file in sorted(record.path.rglob("*")) if file.is_file()]
        files = [file for file in files if file.relative_to(record.path).as_posix().startswith(start)]
        assert files
        for file in files:
            content = file.read_bytes()
            at = len(content) // 2
            file.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
            assert verify(record).expect(3).codes == {code}, file
            file.write_bytes(content)
    verify(record).expect(0)


def test_a_changed_byte_in_a_pack_fails(record, tmp_path):
    record.command("pack", tmp_path / "packed.zip").expect(0)
    with zipfile.ZipFile(tmp_path / "packed.zip") as packed, zipfile.ZipFile(tmp_path / "edited.zip", "w") as edited:
        for name in packed.namelist():
            edited.writestr(name, packed.read(name) + b" " * name.endswith("verdict.json"))
    record.path = tmp_path / "edited.zip"
    assert verify(record).expect(3).codes == {"report"}


def test_any_dropped_line_fails(record):
    lines = lines_of(record)
    for index in range(len(lines)):
        write_lines(record, lines[:index] + lines[index + 1 :])
        assert "ledger" in verify(record).expect(3).codes, index


def test_another_pis_key_fails(record, tmp_path):
    troth("keygen", tmp_path / "stranger").expect(0)
    for key in (tmp_path / "stranger", record.runner):
        record.pi = key
        assert verify(record).expect(3).codes == {"untrusted"}


def test_a_head_that_is_not_in_the_log_fails(record):
    verify(record, "--witness", record.entries()[-1]["previous"]).expect(0)
    assert verify(record, "--witness", "0123456789ab").expect(3).codes == {"witness"}


def amend_the_title(study):
    study.write("contract.yaml", study.read("contract.yaml") + "title: Another title\n")
    study.amend().expect(0)


def test_an_honest_record_recompiles_before_and_after_an_amendment(record):
    plain, recompiled = record.audit().expect(0).json, record.audit("--recompile").expect(0).json
    assert recompiled["verdicts"] == plain["verdicts"] == {"H1": "ACCEPT"}
    assert len(recompiled["notes"]) == len(plain["notes"]) + 1
    amend_the_title(record)
    record.run().expect(0)
    assert record.audit("--recompile").expect(6).codes == {"amendment"}


def test_an_amendment_of_the_model_of_format_1_counts_cut_answers(tmp_path):
    study = released(tmp_path, "latent_signed_off")
    amend_the_title(study)
    assert "cut" not in plan_of(study)["phases"]["final"]["columns"]
    study.edit("contract.yaml", "max_new_tokens: 4", "max_new_tokens: 3")
    study.amend().expect(0)
    assert "cut" in plan_of(study)["phases"]["final"]["columns"]


def lower_the_level(plan):
    plan["analysis"]["settings"]["interval"]["level"] = 0.5


def sign_off_last(plan):
    plan["phases"]["go"] = plan["phases"].pop("go")


def sign_another_plan(study, kind, change):
    forger = Forger(study, study.pi)
    change(plan := plan_of(study))
    forger.bodies(kind)[0]["pins"]["plan"] = forger.store(plan)
    forger.sign()


@pytest.mark.parametrize(
    "change", [lower_the_level, sign_off_last, lambda plan: plan["conditions"]["control"]["params"].update(lr=-1)]
)
def test_a_signed_plan_that_the_contract_does_not_give_is_reported(study, change):
    study.edit("contract.yaml", "sealed: true", "sealed: false")
    study.freeze().expect(0)
    study.audit("--recompile").expect(5)
    sign_another_plan(study, "freeze", change)
    study.audit().expect(5)
    assert study.audit("--recompile").expect(1).codes == {"recompile"}


def test_an_amendment_does_not_clear_a_plan_that_the_first_contract_did_not_give(study):
    study.freeze().expect(0)
    sign_another_plan(study, "freeze", lower_the_level)
    amend_the_title(study)
    assert "recompile" in study.audit("--recompile").expect(1).codes


def test_an_amended_plan_that_its_contract_does_not_give_is_reported(tmp_path):
    amend_the_title(study := released(tmp_path, "frozen"))
    study.audit("--recompile").expect(5)
    sign_another_plan(study, "amendment", lower_the_level)
    assert "recompile" in study.audit("--recompile").expect(1).codes
