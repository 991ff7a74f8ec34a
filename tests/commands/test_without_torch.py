"""The commands that only read need neither torch nor transformers. test_recorded_studies.py audits without them."""

import shutil
from pathlib import Path

from torchless import without_torch

from troth.study.init import examples

RECORDED = sorted(Path(__file__).parents[2].glob("specs/*/recorded/study.zip"))


def test_check_and_status_of_every_recorded_study(tmp_path):
    for archive in RECORDED:
        shutil.unpack_archive(archive, tmp_path / archive.parents[1].name)
    studies = sorted(tmp_path.iterdir())
    results = without_torch(*([command, study, "--json"] for study in studies for command in ("check", "status")))
    assert len(results) >= 10
    for checked, status in zip(results[::2], results[1::2], strict=True):
        assert checked.expect(0).json["cells"] > 0
        assert status.expect(0).json["verdicts"]


def test_the_other_commands_that_only_read():
    (study,) = (archive for archive in RECORDED if archive.parents[1].name == "nicknames")
    lora = examples()["lora"]
    results = without_torch(["register", study], ["diff", study, lora], ["schema"], ["items", study], ["check", lora])
    for result, text in zip(results, ["H1", "adapter", "$defs", '"answer"', "is sound"], strict=True):
        assert text in result.expect(0).out
