"""The job in docs/ci.md, run on a real repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from studies import Study

PAGE = (Path(__file__).parents[2] / "docs/ci.md").read_text()
SCRIPT = yaml.safe_load(PAGE.split("```yaml")[1].partition("```")[0])["jobs"]["audit"]["steps"][-1]["run"]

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


def test_it_passes_clean_and_unfinished_studies_and_fails_the_rest(finished, tmp_path):
    (repository := tmp_path / "repository").mkdir()
    base = commit(repository)
    assert job(repository, base, finished.pi) == (1, ["FAILED: no study was found"])

    clean = finished.copy(repository / "a/clean one")
    early = Study(tmp_path, "repository/early")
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
