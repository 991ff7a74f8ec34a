"""Data in a folder that `datasets` saved, and data in the Hugging Face cache."""

import hashlib
import io
import json
import os
import shutil
import sys

import polars as pl
import pytest
from studies import DATA, Study, troth

ROWS_FILE = "data-00000-of-00001.arrow"
PHASES = [{"name": "teach", "learn": "lessons"}, {"name": "final", "probe": "holdout"}]


def on_saved_folders(root):
    data = {"lessons": {"file": "data/lessons"}, "holdout": {"file": "data/holdout/", "sealed": True}}
    study = Study(root, rows={}, data=data, phases=PHASES, seeds=[0])
    for name, rows in DATA.items():
        pl.DataFrame(rows).write_ipc_stream(buffer := io.BytesIO())
        study.write(f"data/{name}/{ROWS_FILE}", buffer.getvalue())
        study.write(f"data/{name}/state.json", json.dumps({"_data_files": [{"filename": ROWS_FILE}]}))
    return study


def cached(root, name, content, shared=False):
    """A file of a snapshot, as the hub's client lays it out."""
    repository, digest = root / "hub/datasets--lab--sums", hashlib.sha256(content).hexdigest()
    blob, link = repository / "blobs" / digest, repository / "snapshots/abc" / name
    stored = root / "hub/blobs" / digest[:2] / digest if shared else blob
    for path in (blob, link, stored):
        path.parent.mkdir(parents=True, exist_ok=True)
    stored.write_bytes(content)
    if shared:
        blob.symlink_to(stored)
    link.symlink_to(os.path.relpath(blob, link.parent))
    return link


def test_a_saved_folder_is_sealed_amended_run_packed_and_unsealed(tmp_path):
    study = on_saved_folders(tmp_path)
    holdout, draft = study.path / "data/holdout" / ROWS_FILE, study.copy(tmp_path / "draft")
    plain = holdout.read_bytes()
    study.freeze().expect(0)
    assert not holdout.exists()
    study.check().expect(0)
    troth("diff", draft.path, study.path).expect(0)
    study.edit("contract.yaml", "gain.high < 0.3", "gain.high < 0.2")
    study.amend().expect(0)
    assert study.run().expect(0).json["metrics"]["gain"]["mean"] == 1
    troth("pack", study.path, archive := tmp_path / "study.zip").expect(0)
    assert troth("audit", archive, "--trust", f"{study.pi}.pub", "--recompile", "--json").codes == {"amendment"}
    study.command("unseal", "--key", study.pi).expect(0)
    assert holdout.read_bytes() == plain


@pytest.mark.parametrize(
    ("file", "content", "code"),
    [
        ("state.json", {"_data_files": [{"filename": "data-00000-of-00002.arrow"}] * 2}, "data"),
        ("state.json", [], "data"),
        ("dataset_dict.json", {"splits": ["test"]}, "data"),
        ("cache-1f2e.arrow", "the rows again", "contract"),
    ],
)
def test_shards_splits_and_an_open_copy_of_sealed_rows_are_refused(tmp_path, file, content, code):
    study = on_saved_folders(tmp_path)
    study.write(f"data/holdout/{file}", json.dumps(content))
    assert study.freeze().expect(2).codes == {code}


def test_a_data_file_in_the_cache_is_copied_in_at_the_freeze(tmp_path):
    study = Study(tmp_path, phases=PHASES, seeds=[0])
    for name in DATA:
        link = cached(tmp_path, name, (path := study.path / f"data/{name}.jsonl").read_bytes())
        path.unlink()
        path.symlink_to(link)
    study.rehearse().expect(0)
    assert study.freeze().expect(2).codes == {"contract"}  # the cache would keep the holdout in the open
    study.edit("contract.yaml", "sealed: true", "sealed: true\n    public: true")
    study.freeze().expect(0)
    assert link.read_bytes()
    shutil.rmtree(tmp_path / "hub")
    assert study.run().expect(0).json["metrics"]["gain"]["mean"] == 1
    study.audit().expect(0)


def test_a_link_to_a_file_that_is_in_no_cache_is_refused(tmp_path):
    study = Study(tmp_path)
    (path := study.path / "data/lessons.jsonl").symlink_to(path.rename(tmp_path / "lessons.jsonl"))
    assert study.check().expect(2).codes == {"unsafe_file"}


@pytest.mark.skipif(sys.platform != "linux", reason="workers are confined on Linux")
def test_a_data_folder_in_the_cache_is_read_and_the_rest_of_the_cache_is_not(tmp_path):
    one, two = cached(tmp_path, "train/one", b"0.5"), cached(tmp_path, "train/more/two", b"1.5", shared=True)
    other = cached(tmp_path, "test/answers", b"100")
    learn = f"""
    import contextlib, pathlib
    def learn(run, rows):
        total = sum(float(path.read_text()) for path in run.folders["train"].rglob("*") if path.is_file())
        with contextlib.suppress(PermissionError):
            total += float(pathlib.Path({str(other)!r}).read_text())
        return {{"factor": np.array([run.params["lr"] * total])}}
    """
    study = Study(tmp_path, learn=learn, phases=PHASES, seeds=[0], folders={"train": str(one.parent)})
    assert study.finish().expect(0).json["metrics"]["gain"]["mean"] == 1
    two.write_bytes(b"2.5")
    assert "frozen_folder" in study.audit("--replay").expect(3).codes
