"""The job in docs/ci.md, run on a real repository."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from studies import Study

PAGE = (Path(__file__).parents[2] / "docs/ci.md").read_text()
WORKFLOW = yaml.safe_load(PAGE.split("```yaml")[1].partition("```")[0])
STEPS = WORKFLOW["jobs"]["audit"]["steps"]
SCRIPT = STEPS[-1]["run"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the job runs on Linux")


def commit(repository):
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "-A"], ["commit", "--allow-empty", "-m", "Change"], ["rev-parse", "HEAD"]):
        printed = subprocess.run([*git, *arguments], check=True, capture_output=True, text=True).stdout
    return printed.strip()


def job(repository, base, pi):
    commit(repository)
    settings = {"BASE": base, "TROTH_TRUST": Path(f"{pi}.pub").read_text()}
    settings["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", SCRIPT], cwd=repository, env=os.environ | settings, capture_output=True, text=True
    )
    marks = ("passed: ", "unfinished: ", "deviated: ", "FAILED")
    return done.returncode, [line for line in done.stdout.splitlines() if line.startswith(marks)]


def test_it_installs_troth_before_it_checks_out_a_fork_and_holds_no_secret():
    python, install, checkout, _ = STEPS
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={python['with']['python-version']}"
    assert "pip install" in install["run"]
    assert (checkout["with"]["allow-unsafe-pr-checkout"], checkout["with"]["persist-credentials"]) == (True, False)
    assert WORKFLOW["permissions"] == {"contents": "read"}
    assert not [word for word in ("secrets.", "--replay", "--key") if word in str(WORKFLOW)]
    assert "${{" not in install["run"] + SCRIPT  # a pull request's text must not become part of a script


def test_a_study_whose_holdout_stays_sealed_passes_with_no_key_and_no_code_of_the_checkout_runs(tmp_path):
    (repository := tmp_path / "repository").mkdir()
    base, study = commit(repository), Study(tmp_path, "repository/sealed", seeds=[0], reveal="never")
    study.finish().expect(0)
    for name in ("troth/__init__.py", "sitecustomize.py", "yaml.py", "sealed/yaml.py"):
        (repository / name).parent.mkdir(exist_ok=True)
        (repository / name).write_text("raise SystemExit(9)")
    assert job(repository, base, study.pi) == (0, ["passed: ./sealed/"])


def test_it_passes_clean_and_unfinished_studies_and_fails_the_rest(finished, tmp_path):
    (repository := tmp_path / "repository").mkdir()
    base = commit(repository)
    assert job(repository, base, finished.pi) == (1, ["FAILED: no study was found"])

    clean = finished.copy(repository / "a/clean one")
    early = Study(tmp_path, "repository/early")
    early.edit("contract.yaml", "sealed: true", "sealed: true\n    reused: true")
    early.command("freeze", "--key", finished.pi).expect(0)
    assert job(repository, base, finished.pi) == (0, ["passed: ./a/clean one/", "unfinished: ./early/"])

    base = commit(repository)
    shutil.rmtree(early.path)
    clean.edit("report/report.md", "ACCEPT", "REFUTE")
    own = Study(tmp_path, "own")
    own.freeze().expect(0)
    shutil.copy(f"{own.pi}.pub", own.copy(repository / "own").path / "pi.pub")
    assert job(repository, base, finished.pi) == (
        1,
        ["FAILED: these ledgers lost entries", "FAILED with exit 3: ./a/clean one/", "FAILED with exit 3: ./own/"],
    )
