"""Unsealing, and data that is never revealed."""

import shutil

import pytest
from forgery import Forger
from studies import DATA, Study, troth
from watching import in_the_clear, waiting

SECRETS = [
    {"id": f"secretid{n}", "input": f"classified {n}", "expected": str(2 * n)} for n in range(987654301, 987654321)
]
SECRET_TEXTS = [text.encode() for row in SECRETS for text in row.values()]


def never_revealed(root, **options):
    return Study(root, rows=DATA | {"holdout": SECRETS}, reveal="never", **options)


@pytest.fixture(scope="module")
def _private(tmp_path_factory):
    study = never_revealed(tmp_path_factory.mktemp("private"))
    study.finish().expect(0)
    return study


@pytest.fixture
def private(_private, tmp_path):
    return _private.copy(tmp_path / "private")


def test_unsealing_early_restores_the_bytes_opens_no_way_past_the_sign_off_and_is_a_deviation(tmp_path, study):
    rows = study.read("data/holdout.jsonl")
    study.freeze().expect(0)
    for _ in range(2):
        study.command("unseal", "--key", study.pi).expect(0)
    assert (study.read("data/holdout.jsonl"), len(study.entries("unsealing"))) == (rows, 1)
    study.run().expect(5)
    study.finish().expect(0)
    assert study.audit().expect(6).codes == {"unsealed"}


def test_the_holdout_can_be_had_back_after_the_ledger_is_lost(tmp_path):
    study = waiting(tmp_path)
    shutil.rmtree(study.path / "ledger")
    assert "troth unseal" in study.freeze().expect(2).text
    study.command("unseal", "--key", study.runner).expect(3)
    study.command("unseal", "--key", study.pi).expect(0)
    assert in_the_clear(study) == ["data/holdout.jsonl"]
    study.freeze().expect(0)


def test_a_holdout_put_back_without_unseal_is_an_exposure(study):
    rows = study.read("data/holdout.jsonl")
    study.freeze().expect(0)
    study.write("data/holdout.jsonl", rows)
    assert study.run().expect(3).codes == study.audit().expect(3).codes == {"exposed"}


def test_what_is_never_revealed_shows_nowhere_in_the_folder_or_the_zip(private, tmp_path):
    private.command("pack", archive := tmp_path / "private.zip").expect(0)
    assert in_the_clear(private, texts=SECRET_TEXTS) == in_the_clear(private, archive, SECRET_TEXTS) == []
    audited = troth("audit", archive, "--trust", f"{private.pi}.pub", "--json").expect(0).json
    assert audited["verdicts"] == {"H1": "ACCEPT"}
    assert "the scores and guards of 6 cells on data that is sealed (--key)" in audited["not_recomputed"]


def test_a_key_lets_the_auditor_score_and_replay_what_is_never_revealed(private):
    private.audit("--replay").expect(2)
    private.command("items").expect(2)
    for key in (private.pi, private.runner):
        assert private.audit("--key", key, "--replay").expect(0).json["replay"] == "matched"
    assert private.command("items", "--key", private.pi).expect(0).json["items"][0]["id"] == SECRETS[0]["id"]
    assert in_the_clear(private, texts=SECRET_TEXTS) == []


def test_invented_scores_on_unrevealed_data_fail_an_audit_with_a_key(private):
    forger = Forger(private)
    forger.rewrite(forger.cells("final", "control")[0], columns={"score": [1.0] * 20})
    forger.report()
    assert private.audit("--key", private.pi).expect(3).codes == {"recomputed"}


def test_unsealing_after_the_end_is_no_deviation_and_stays_out_of_the_zip(private, tmp_path):
    private.command("unseal", "--key", private.pi).expect(0)
    private.audit().expect(0)
    private.command("pack", tmp_path / "private.zip").expect(0)
    assert in_the_clear(private, tmp_path / "private.zip", SECRET_TEXTS) == []


def test_neither_an_amendment_nor_the_runner_reveals_it(private):
    private.edit("contract.yaml", "reveal: never", "reveal: at_end")
    private.amend().expect(2)
    private.edit("contract.yaml", "reveal: at_end", "reveal: never")
    forger = Forger(private)
    digest = forger.bodies("opening")[0]["digest"]
    forger.bodies("finish")[0]["published"] = {digest: forger.store(b"rows", "txt")}
    forger.sign_report()
    assert "keeps sealed" in private.audit().expect(3).text


@pytest.mark.parametrize(
    "statement",
    [
        "raise ValueError(inputs[0])",
        "raise type(inputs[0], (Exception,), {})()",
        "print(inputs); __import__('os')._exit(1)",
        "run.log(**{inputs[0]: 1.0}); return inputs",
        "return [troth.Answer(text, numbers={text: 1.0}) for text in inputs]",
    ],
)
def test_a_subject_cannot_write_unrevealed_inputs_into_the_record(tmp_path, statement):
    study = never_revealed(tmp_path, top="import troth", probe=f"def probe(run, state, inputs):\n    {statement}")
    assert study.finish().code in (0, 1)
    assert study.entries("opening")
    assert in_the_clear(study, texts=SECRET_TEXTS) == []
