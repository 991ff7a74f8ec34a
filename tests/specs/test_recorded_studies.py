"""Each recorded run still opens and passes its audit, and is a run of the study as it ships."""

import zipfile
from pathlib import Path

import pytest
import yaml
from torchless import without_torch

RECORDED = sorted(Path(__file__).parents[2].glob("specs/*/recorded"))


def test_every_ready_study_is_recorded():
    studies = sorted(path.parent for path in Path(__file__).parents[2].glob("specs/*/contract.yaml"))
    assert studies
    assert [folder.parent for folder in RECORDED] == studies


@pytest.mark.parametrize("folder", RECORDED, ids=lambda folder: folder.parent.name)
def test_a_recorded_study_passes_its_audit(folder):
    audited = without_torch(["audit", folder / "study.zip", "--trust", folder / "pi.pub", "--json"])[0].expect(0).json
    assert (folder / "study.zip").stat().st_size <= 5_000_000
    with zipfile.ZipFile(folder / "study.zip") as archive:
        report = archive.read("report/report.md")
        science = [
            name for name in archive.namelist() if name.endswith((".py", ".jsonl", ".csv")) and name[:7] != "ledger/"
        ]
        assert [name for name in science if archive.read(name) != (folder.parent / name).read_bytes()] == []
    assert report == (folder / "report.md").read_bytes()
    assert audited["verdicts"]
    assert all(f"{name}: {verdict}" in report.decode() for name, verdict in audited["verdicts"].items())
    assert b"shown and confirmed" not in report


@pytest.mark.parametrize("folder", RECORDED, ids=lambda folder: folder.parent.name)
def test_a_recorded_study_has_the_contract_that_ships(folder):
    with zipfile.ZipFile(folder / "study.zip") as archive:
        recorded = yaml.safe_load(archive.read("contract.yaml"))
    if registered := recorded.get("model", {}).pop("in_place_of", None):
        recorded["model"]["id"] = registered
    assert recorded == yaml.safe_load((folder.parent / "contract.yaml").read_bytes())


@pytest.mark.parametrize("name", ["lora", "nicknames"])
def test_the_record_that_a_changed_study_follows_still_passes_its_audit(name):
    folder = Path(__file__).parents[1] / "releases/recorded" / name
    audited = without_torch(["audit", folder / "study.zip", "--trust", folder / "pi.pub", "--json"])[0].expect(0).json
    assert audited["verdicts"] == {"H1": "ACCEPT"}
