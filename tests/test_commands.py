"""The commands as a newcomer meets them."""

import io
import re
import shlex
from pathlib import Path

import pytest
from studies import troth, troth_process

import troth as api

README = Path(__file__).parents[1] / "README.md"


def test_the_readmes_walk_through_works_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    block = next(block for block in README.read_text().split("```") if "troth init" in block)
    results = [troth(*shlex.split(line, comments=True)[1:]) for line in block.splitlines() if line.startswith("troth")]
    assert [result.code for result in results] == [0, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0]
    assert "covers" in results[9].err
    assert "The audit passed" in results[-1].out
    assert "shown and confirmed" in next(tmp_path.glob("*/report/report.md")).read_text()


def test_run_and_audit_print_the_fixed_json(study):
    study.freeze().expect(0)
    waiting = study.run().expect(5).json
    assert (waiting["status"], waiting["verdicts"]) == ("waiting", {})
    study.approve().expect(0)
    for printed in (study.run().expect(0).json, study.audit().expect(0).json):
        assert re.fullmatch("[0-9a-f]{64}", printed["head"])
        assert {key: printed[key] for key in ("status", "integrity", "compliance", "verdicts", "findings")} == {
            "status": "complete",
            "integrity": "ok",
            "compliance": "clean",
            "verdicts": {"H1": "ACCEPT"},
            "findings": [],
        }
        assert printed["metrics"] == {
            "gain": {"mean": 1, "low": pytest.approx(1 - 2 * (1 - 0.025 ** (1 / 20))), "high": 1}
        }
    assert {path.name for path in (study.path / "report").iterdir()} == {
        "report.html",
        "report.md",
        "verdict.json",
        "verdict.dsse.json",
    }


@pytest.mark.parametrize(
    "arguments",
    ["check nowhere", "check", "status", "try", "run", "run --key nokey", "audit --trust nokey.pub", "pack x.zip",
     "keygen", "frobnicate", "check --wrong", "init . --example nope", "items"],
)  # fmt: skip
def test_bad_usage_is_exit_2_and_one_json_object(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    result = troth(*arguments.split(), "--json").expect(2)
    assert result.json["status"] == "failed"
    assert 0 < len(result.json["findings"][0]["message"]) < 200
    plain = troth(*arguments.split()).expect(2)
    assert (plain.out, "Traceback" in plain.err) == ("", False)
    assert not list(tmp_path.iterdir())


def test_status_names_the_next_step_and_whose_it_is(study):
    steps = [study.status()]
    for command in (study.freeze, study.run, study.approve, study.run):
        command()
        steps.append(study.status())
    expected = [
        "PI runs `troth freeze`",
        "agent runs `troth run`",
        "PI runs `troth approve`",
        "agent runs `troth run`",
        "auditor",
    ]
    assert [step in result.json["next_step"] for step, result in zip(expected, steps, strict=True)] == [True] * 5


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_approve_signs_nothing_without_a_yes(study, monkeypatch, answer):
    study.freeze(), study.run()
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    study.command("approve", "--key", study.pi).expect(2)
    assert not study.entries("signoff")


def test_init_and_keygen_overwrite_nothing(study):
    before = study.read("contract.yaml"), study.pi.read_text()
    troth("init", study.path).expect(2)
    troth("keygen", study.pi).expect(2)
    assert (study.read("contract.yaml"), study.pi.read_text()) == before
    assert study.pi.stat().st_mode & 0o077 == 0


def test_the_python_api_does_what_the_commands_do(tmp_path):
    study, key = tmp_path / "study", tmp_path / "key"
    api.init(study), api.keygen(key), api.freeze(study, key=key)
    assert api.run(study, key=key).status == "waiting"
    api.approve(study, key=key)
    outcome = api.run(study, key=key)
    api.pack(study, tmp_path / "study.zip")
    audited = api.audit(tmp_path / "study.zip", trust=f"{key}.pub")
    assert (audited.exit_code, audited.verdicts) == (0, outcome.verdicts)
    assert audited.metrics["gain"].low == outcome.metrics["gain"].low > 0
    assert "self-attested" in (study / "report/report.md").read_text()
    with pytest.raises(api.UsageError, match="frozen already"):
        api.freeze(study, key=key)


def test_the_current_folder_and_keys_from_the_environment_are_the_defaults(study, monkeypatch):
    monkeypatch.setenv("TROTH_KEY", str(study.pi))
    assert "Froze doubling" in troth_process("freeze", cwd=study.path).expect(0).out


def test_the_manuals_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec((README.parent / "docs/api.md").read_text().split("```python")[1].partition("```")[0], {})
    assert capsys.readouterr().out.splitlines()[-1].startswith("{'H1': 'ACCEPT'} 0.")


def test_check_counts_cells_and_gives_the_detectable_effect_from_a_spread_or_a_pilot(tmp_path):
    troth("init", tmp_path).expect(0)
    plain = troth("check", tmp_path, "--json").expect(0).json
    assert (plain["cells"], plain["detectable"]) == (30, {})
    assert 0.05 < troth("check", tmp_path, "--pilot", "--json").expect(0).json["detectable"]["gain"] < 0.6
    contract = tmp_path / "contract.yaml"
    stated = "gain: {value: holdout.treated - holdout.control, spread: {seeds: 0.001, items: 0.4}}"
    contract.write_text(contract.read_text().replace("gain: holdout.treated - holdout.control", stated))
    result = troth("check", tmp_path, "--json").expect(0)
    # The t quantiles for 2.5% and for 80% power sum to 2.85.
    assert result.json["detectable"]["gain"] == pytest.approx(2.85 * 0.4 / 60**0.5, rel=0.01)
    assert "The smallest effect that gain can detect" in result.text
