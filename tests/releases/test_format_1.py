"""Studies that Troth 0.1.0 stored must audit, replay and go on as they did then. README.md describes them."""

import json
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from studies import Study, troth

FIXTURES = Path(__file__).parent / "format1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())
UNFINISHED = [name for name, facts in EXPECTED.items() if "carried_on" in facts]
FINISHED = [name for name in EXPECTED if name not in UNFINISHED]
WITH_ITEMS = [name for name in FINISHED if (FIXTURES / f"items/{name}.jsonl").exists()]
# The timestamp authority is gone, so that study's PI can sign nothing more.
SEALED = [name for name, facts in EXPECTED.items() if facts["sealed"] and name != "timestamped"]


class Stored(Study):
    """A fixture unpacked in `root`, beside the keys and whatever else it reads."""

    def __init__(self, root, name):
        self.path, self.facts = root / name, EXPECTED[name]
        self.pi, self.runner = root / "test-keys/pi", root / "test-keys/runner"
        for part in (name, "test-keys", *self.facts["beside"]):
            if (FIXTURES / part).is_dir():
                shutil.copytree(FIXTURES / part, root / part)
            else:
                with zipfile.ZipFile(FIXTURES / f"{part}.zip") as archive:
                    archive.extractall(root)

    def carry_on(self):
        """Run to the end, and give the number of sign-offs that it took."""
        for signoffs in range(3):
            if (result := self.run()).code != 5:
                result.expect(0)
                return signoffs
            self.approve().expect(0)
        pytest.fail("the study keeps asking for a sign-off")

    def times_run(self):
        """How often the ledger has each cell."""
        return Counter(json.dumps(entry["body"]["cell"]) for entry in self.entries("cell"))

    def assert_replays(self, audit, replay):
        result = self.audit("--replay", "--key", self.pi, "--witness", self.facts["head"])
        if replay["replay"] == "not run" and replay["exit_code"] == 0:  # a replay of nothing no longer passes
            assert result.expect(1).codes == {"nothing_replayed"}
            return
        if "model" in self.facts["beside"] and result.json["replay"] == "not comparable":
            assert result.code in (audit["exit_code"], 1)
            return
        assert (result.code, result.json["replay"]) == (replay["exit_code"], replay["replay"]), result.out
        assert_says(result, audit)


def assert_says(result, audit):
    said = result.expect(audit["exit_code"]).json
    for key in ("status", "integrity", "compliance", "verdicts"):
        assert said[key] == audit[key], key
    assert result.codes == {*audit["findings"], *audit["deviations"]}
    assert_figures(said["metrics"], audit["metrics"])


def assert_figures(metrics, expected):
    assert metrics.keys() == expected.keys()
    for name, figures in expected.items():
        for key, figure in figures.items():
            assert metrics[name][key] == (None if figure is None else pytest.approx(figure, rel=1e-9)), (name, key)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_study_audits_as_it_did_in_a_folder_and_once_packed(tmp_path, name):
    study = Stored(tmp_path, name)
    assert_says(study.audit("--witness", study.facts["head"]), study.facts["audit"])
    study.command("pack", tmp_path / "packed.zip").expect(0)
    assert_says(troth("audit", tmp_path / "packed.zip", "--trust", f"{study.pi}.pub", "--json"), study.facts["audit"])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_study_stands_where_it_stood_and_can_be_registered(tmp_path, name):
    study = Stored(tmp_path, name)
    status = study.status().json
    assert {key: status.get(key) for key in study.facts["status"]} == study.facts["status"]
    assert not status.get("run_again")
    study.command("register", tmp_path / "plan.md").expect(0)
    assert (tmp_path / "plan.md").stat().st_size


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_study_replays_to_the_same_verdicts_and_figures(tmp_path, name):
    study = Stored(tmp_path, name)
    study.assert_replays(study.facts["audit"], study.facts["replay"])


@pytest.mark.parametrize("name", WITH_ITEMS)
def test_items_keep_every_key_and_value(tmp_path, name):
    def by_place(items):
        return {(item["phase"], item["condition"], item["seed"], item["id"]): item for item in items}

    study = Stored(tmp_path, name)
    then = by_place(map(json.loads, (FIXTURES / f"items/{name}.jsonl").read_bytes().splitlines()))
    now = by_place(study.command("items", "--key", study.pi).expect(0).json["items"])
    assert now.keys() == then.keys()
    for place, item in then.items():
        assert {key: value for key, value in now[place].items() if key in item} == item


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_study_goes_on_with_its_cells_and_its_sign_off(tmp_path, name):
    study = Stored(tmp_path, name)
    end = study.facts["carried_on"]
    for file, text in study.facts["arrives"].items():
        study.write(file, text)
    assert study.carry_on() == end["signoffs"]
    assert set(study.times_run().values()) == (set() if name == "imported_awaiting_runs" else {1})
    assert_says(study.audit(), end["audit"])
    study.assert_replays(end["audit"], end["replay"])


@pytest.mark.parametrize("name", ["finished", "killed"])
def test_an_amended_rule_judges_the_stored_cells_anew(tmp_path, name):
    study = Stored(tmp_path, name)
    before = study.facts.get("carried_on", study.facts)["audit"]
    study.edit("contract.yaml", "gain.mean > 0.5", "gain.mean > 0.95")
    study.amend().expect(0)
    assert study.carry_on() == 0
    assert set(study.times_run().values()) == {1}
    result = study.audit("--witness", study.facts["head"]).expect(6)
    assert (before["verdicts"], result.json["verdicts"]) == ({"H1": "ACCEPT"}, {"H1": "INCONCLUSIVE"})
    assert result.codes == set(EXPECTED["amended_after_results"]["audit"]["findings"])
    assert_figures(result.json["metrics"], before["metrics"])


@pytest.mark.parametrize("name", SEALED)
def test_unseal_gives_the_sealed_files_back_byte_for_byte(tmp_path, name):
    study = Stored(tmp_path, name)
    for file in study.facts["sealed"]:
        (study.path / file).unlink(missing_ok=True)
    study.command("unseal", "--key", study.pi).expect(0)
    for file, text in study.facts["sealed"].items():
        assert (study.path / file).read_bytes() == text.encode()


def test_the_pi_still_reads_a_crash_on_sealed_data(tmp_path):
    study = Stored(tmp_path, "crashed")
    assert "outage 4711" not in study.status().expect(1).out
    assert "outage 4711" in study.command("status", "--key", study.pi).expect(1).out


def test_a_countersignature_still_names_its_auditor(tmp_path):
    signers = Stored(tmp_path, "countersigned").audit().expect(0).json["countersigned_by"]
    assert signers == [(FIXTURES / "test-keys/auditor.pub").read_text().strip()]


@pytest.mark.parametrize("name", ["finished", "killed"])
def test_an_edit_of_any_evidence_file_fails_the_audit(tmp_path, name):
    study = Stored(tmp_path, name)
    files = sorted((study.path / "ledger/evidence").iterdir())
    assert files
    for file in files:
        content = file.read_bytes()
        file.write_bytes(content + b" ")
        assert study.audit().code == 3, file.name
        file.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("finished", "report/verdict.json", '"ACCEPT"', '"REFUTE"'),
        ("finished", "report/report.md", "ACCEPT", "REFUTE"),
        ("finished", "contract.yaml", "> 0.5", "> 0.4"),
        ("finished", "data/lessons.jsonl", "204", "205"),
        ("finished", "subject.py", "% 7", "% 9"),
        ("signed_off", "contract.yaml", "> 0.5", "> 0.4"),
        ("obligations_violated", "report/verdict.json", '"VIOLATED"', '"MET"'),
    ],
)
def test_an_edited_file_fails_the_audit(tmp_path, name, file, old, new):
    study = Stored(tmp_path, name)
    study.edit(file, old, new)
    assert study.audit().expect(3).json["integrity"] == "failed"
