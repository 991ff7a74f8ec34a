"""A hub cache that has only the files which loading took is completed, and is never called altered."""

import shutil

import pytest
from huggingface_hub import constants
from studies import Study

from troth.runners.backends.transformers import files

COMMIT = "c" * 40


@pytest.fixture
def snapshot(tmp_path, tiny_model, monkeypatch):
    """The cache's folder of a model with a file that loading never takes. The hub is out of reach."""
    repository = tmp_path / "hub/models--lab--tiny"
    folder = shutil.copytree(tiny_model, repository / "snapshots" / COMMIT)
    (folder / "merges.txt").write_text("a b\n")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return folder


def test_a_pinned_file_that_the_cache_lacks_is_fetched_and_checked(tmp_path, snapshot, monkeypatch):
    study = Study.on_model(tmp_path, "lab/tiny", reveal="at_end")
    study.finish().expect(0)
    (snapshot / "merges.txt").unlink()
    for options in ((), ("--model", snapshot)):
        out_of_reach = study.audit("--replay", *options).expect(2)
        assert (out_of_reach.codes, out_of_reach.json["integrity"]) == ({"model"}, "ok")
        assert "merges.txt" in out_of_reach.text

    asked = []

    def hub(repository, name, revision):
        asked.append((repository, name, revision))
        (snapshot / name).write_text("a b\n")
        return str(snapshot / name)

    monkeypatch.setattr(files, "hf_hub_download", hub)
    assert study.audit("--replay").expect(0).json["replay"] == "matched"
    assert asked == [("lab/tiny", "merges.txt", COMMIT)]

    (snapshot / "merges.txt").write_text("b a\n")
    assert study.audit("--replay").expect(3).codes == {"model"}
