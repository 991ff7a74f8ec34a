"""A holdout's files are sealed with its rows."""

import shutil

import pytest
from studies import CONTRACT, Study, troth

LEARN = """
def learn(run, rows):
    assert list(run.folders) == ["train"] and not os.path.exists("data/test")
    return {"factor": np.array([2.0 * run.params["lr"]])}
"""
PROBE = """
def probe(run, state, inputs):
    texts = ((run.folders["test"] / name).read_text() for name in inputs)
    return [str(round(state["factor"][0] * int(text.split()[-1]))) for text in texts]
"""
SEALED = {"train": "data/train", "test": {"path": "data/test", "sealed": True}}


def with_files(root, name="study", start=200, folders=SEALED, path="{at}.txt", **contract):
    numbers = {"lessons": range(100, 106), "holdout": range(start, start + 12)}
    rows = {
        data: [{"input": path.format(at=at + 900, answer=2 * n), "expected": str(2 * n)} for at, n in enumerate(each)]
        for data, each in numbers.items()
    }
    rows["lessons"] = [row | {"input": f"l{row['input']}"} for row in rows["lessons"]]
    contract = {"reveal": None, "seeds": [0, 1], "folders": folders} | contract
    study = Study(root, name, rows=rows, top="import os", learn=LEARN, probe=PROBE, **contract)
    for data, folder in (("lessons", "train"), ("holdout", "test")):
        for row, number in zip(rows[data], numbers[data], strict=True):
            study.write(f"data/{folder}/{row['input']}", f"a picture of {number}")
    return study


def leaks(study):
    return any(b"a picture of 205" in path.read_bytes() for path in study.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "phases", [CONTRACT["phases"], CONTRACT["phases"][::2]], ids=["signed off", "opened by the freeze"]
)
def test_a_sealed_folder_is_read_by_its_own_phase_alone(tmp_path, phases):
    study = with_files(tmp_path, phases=phases)
    study.rehearse().expect(0)
    study.freeze().expect(0)
    assert not (study.path / "data/test").exists()
    study.rehearse().expect(0)
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert not leaks(study)
    study.audit().expect(0)
    troth("keygen", auditor := tmp_path / "auditor").expect(0)
    troth("pack", study.path, tmp_path / "s.zip", "--key", study.pi, "--for", f"{auditor}.pub").expect(0)
    options = ["--trust", f"{study.pi}.pub", "--key", auditor, "--folder", f"train={study.path}/data/train", "--json"]
    assert troth("audit", tmp_path / "s.zip", "--replay", *options).expect(0).json["replay"] == "matched"


def test_publishing_the_rows_opens_their_folder_to_a_replay(tmp_path):
    study = with_files(tmp_path, reveal="at_end")
    study.finish().expect(0)
    assert study.audit("--replay").expect(0).json["replay"] == "matched"


@pytest.mark.parametrize("loses_the_ledger", [False, True])
def test_unseal_restores_the_files(tmp_path, loses_the_ledger):
    study = with_files(tmp_path)
    study.freeze().expect(0)
    if loses_the_ledger:
        shutil.rmtree(study.path / "ledger")
    study.command("unseal", "--key", study.pi).expect(0)
    assert study.read("data/test/905.txt") == "a picture of 205"
    study.status().expect(0)


def test_an_amendment_keeps_the_folder_or_seals_the_one_that_lies_there(tmp_path):
    study = with_files(tmp_path)
    backup = study.copy(tmp_path / "backup")
    study.freeze().expect(0)
    study.edit("contract.yaml", "Teaching helps.", "It helps.")
    assert len(study.amend().expect(0).json["changes"]) == 1
    shutil.copytree(backup.path / "data/test", study.path / "data/test")
    assert study.run().expect(3).codes == {"exposed"}
    study.write("data/test/900.txt", "a picture of 7")
    study.amend().expect(0)
    assert not leaks(study)
    assert study.finish().expect(0).json["metrics"]["gain"]["mean"] == pytest.approx(11 / 12)


def test_reuse_goes_by_the_files_and_not_by_their_names(tmp_path):
    with_files(tmp_path, path="a long name for file {at}.txt").finish().expect(0)
    with_files(tmp_path, "other files", start=300, path="a long name for file {at}.txt").freeze().expect(0)
    assert with_files(tmp_path, "renamed", path="x{at}.txt").freeze().expect(2).codes == {"reused"}


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"folders": {"train": "data/train", "test": "data/test"}}, "data.holdout"),
        ({"path": "{answer}/{at}.txt"}, "data.holdout"),
        ({"folders": SEALED | {"test": {"path": "data", "sealed": True}}}, "folders.test"),
        ({"folders": SEALED | {"test": {"path": "data/test", "sealed": "lessons"}}}, "folders.test"),
        ({"folders": SEALED | {"test": {"path": "data/test"}}}, "folders.test"),
    ],
    ids=["in an open folder", "a folder for each class", "around other data", "with open data", "half written"],
)
def test_files_that_would_give_the_holdout_away_are_refused(tmp_path, changes, key):
    study = with_files(tmp_path, **changes)
    assert key in study.check().expect(2).text
    study.freeze().expect(2)
    assert leaks(study)


def test_a_copy_of_a_sealed_file_in_an_open_folder_is_refused(tmp_path):
    study = with_files(tmp_path)
    study.write("data/train/extra.txt", "a picture of 205")
    assert study.freeze().expect(2).codes == {"folder"}
