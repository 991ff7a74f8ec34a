"""A study whose scorer, guard, back end and importer come from another package."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from plugins_kit import DEV, FINAL, INFO, ROWS, TOY, accuses_nobody, toy_study

import troth

FIGURES = {"gain": 2, "strict_gain": 4, "imported_gain": 0.5}


def means(result):
    return {name: metric["mean"] for name, metric in result.json["metrics"].items()}


def test_a_study_goes_from_check_to_an_audited_verdict(journey, done):
    results = journey[1]
    exits = {"check": 0, "try": 0, "freeze": 0, "wait": 5, "approve": 0, "run": 0}
    for step, code in exits.items():
        results[step].expect(code)
    assert results["try"].json["guards"] == {"short_prompts": 2 * (4 + 4)}
    for result in (results["run"], done.audit().expect(0), done.audit("--plugin", TOY).expect(0)):
        assert result.json["verdicts"] == {"H1": "ACCEPT"}
        assert means(result) == pytest.approx(FIGURES)


def test_the_freeze_pins_the_distribution_and_the_report_calls_it_trusted(done):
    ((name, pin),) = done.entries("freeze")[0]["body"]["pins"]["plugins"].items()
    assert (name, pin["version"]) == (TOY, "1.0")
    report = next((done.path / "report").glob("*.md")).read_text(encoding="utf-8").replace("\\", "")
    assert pin["digest"] in report
    assert pin["digest"] in done.command("register").expect(0).json["document"]


def test_the_report_calls_a_back_end_trusted_code(site, tmp_path):
    study = toy_study(tmp_path, score="exact", guards=None, phases=[FINAL])
    study.finish().expect(0)
    report = next((study.path / "report").glob("*.md")).read_text(encoding="utf-8").replace("\\", "")
    assert any(TOY in line and "trusted code" in line for line in report.splitlines())


def test_a_broken_guard_makes_the_study_invalid(site, tmp_path):
    study = toy_study(tmp_path, guards={"short_prompts": {"characters": 5}})
    assert study.rehearse().expect(4).codes == {"short_prompts"}
    for result in (study.finish(), study.audit(), study.audit("--plugin", TOY)):
        assert (result.expect(4).json["verdicts"], result.codes) == ({"H1": "INVALID"}, {"short_prompts"})


def test_a_guard_sees_in_an_audit_what_it_saw_in_the_run(site, tmp_path):
    site.edit('stage = "before_call"', 'stage = "after_cell"')
    site.edit(
        "checked=len(context.requests)", "checked=len(context.data) + int(digest(repr(context.evidence))[:4], 16)"
    )
    study = toy_study(tmp_path, score="exact")
    study.finish().expect(0)
    study.audit("--plugin", TOY).expect(0)


def test_a_back_end_answers_by_choosing(site, tmp_path):
    offer = lambda row: row | {"options": [row["expected"], str(int(row["expected"]) + 2)]}  # noqa: E731
    rows = {name: list(map(offer, own)) for name, own in ROWS.items()}
    study = toy_study(tmp_path, rows=rows, phases=[FINAL | {"choices": {"fields": "options"}}])
    assert means(study.finish().expect(0)) == {"gain": 2}
    study.audit("--plugin", TOY).expect(0)


def test_a_missing_answer_gets_the_scorers_least_score(site, tmp_path):
    probe = """
    def probe(run, state, inputs):
        return [2 * int(text.split()[-1]) if run.params["lr"] else None for text in inputs]
    """
    study = toy_study(tmp_path, probe=probe, model=None, guards=None, phases=[FINAL])
    assert means(study.finish().expect(0)) == {"gain": 10 - 2}
    study.audit("--plugin", TOY).expect(0)


CHANGES = {
    "code": lambda site: site.edit("10 - 8 *", "10 - 4 *"),
    "version": lambda site: site.edit("Version: 1.0", "Version: 1.1", f"{INFO}/METADATA"),
    "entry point": lambda site: site.edit(":Near", ":Scorer", f"{INFO}/entry_points.txt"),
    "added file": lambda site: (site.path / "troth_toy/extra.py").write_text(""),
    "uninstalled": lambda site: site.uninstall(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_another_build_stops_a_run_and_a_trusting_audit_and_accuses_nobody(done, site, tmp_path, change):
    study = toy_study(tmp_path)
    study.freeze().expect(0)
    CHANGES[change](site)
    site.forget()
    assert accuses_nobody(study.run().expect(2))
    assert len(study.entries()) == 1
    assert accuses_nobody(done.audit("--plugin", TOY).expect(2))
    assert "troth_toy" not in sys.modules
    done.audit().expect(0)


@pytest.mark.parametrize("change", ["code", "version"])
def test_the_pi_can_amend_to_another_build(site, tmp_path, change):
    study = toy_study(tmp_path, phases=[FINAL])
    study.freeze().expect(0)
    CHANGES[change](site)
    study.amend().expect(0)
    assert means(study.run().expect(0)) == {"gain": 1 if change == "code" else 2}
    study.audit("--plugin", TOY).expect(6)


@pytest.mark.parametrize("loss", [CHANGES["uninstalled"], lambda site: site.edit("class Near(", "clas Near(")])
def test_the_pi_can_amend_away_a_plugin_that_is_lost(site, tmp_path, loss):
    study = toy_study(tmp_path, model=None, guards=None, phases=[DEV, FINAL])
    study.freeze().expect(0)
    loss(site)
    study.edit("contract.yaml", "score: near", "score: exact")
    study.amend().expect(0)
    assert study.entries("amendment")[0]["body"]["pins"]["plugins"] == {}


def test_the_public_module_is_light_and_troth_does_not_import_it():
    script = "import sys; from troth.plugins import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"torch", "transformers", "numpy", "scipy", "polars"}.isdisjoint(loaded)
    for path in Path(troth.__file__).parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        assert not any(isinstance(node, ast.ImportFrom) and node.module == "troth.plugins" for node in nodes), path


def test_an_editable_install_is_pinned_by_its_code(site, tmp_path):
    (site.path / INFO / "RECORD").write_text("__editable__.troth_toy-1.0.pth,,\n")
    study = toy_study(tmp_path)
    study.rehearse().expect(0)
    study.freeze().expect(0)
    CHANGES["code"](site)
    assert accuses_nobody(study.run().expect(2))
