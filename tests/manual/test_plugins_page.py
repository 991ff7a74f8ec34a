"""The example of docs/plugins.md, installed and taken from its freeze to a replay."""

import json
import os
import re
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta

from test_examples import blocks
from test_references import text_of

import troth.plugins

PAGE = "docs/plugins.md"
CAPITALS = {"France": "Paris", "Peru": "Lima", "Kenya": "Nairobi", "Norway": "Oslo"}


def install_example(site):
    project = tomllib.loads(blocks(PAGE, "toml")[0])["project"]
    name, version = project["name"], project["version"]
    metadata = site / f"{name.replace('-', '_')}-{version}.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    groups = project["entry-points"].items()
    points = (f"[{group}]\n{key} = {value}\n" for group, named in groups for key, value in named.items())
    (metadata / "entry_points.txt").write_text("".join(points))
    (site / "troth_acme.py").write_text(blocks(PAGE, "python")[0])


def write_study(study):
    (study / "runs").mkdir(parents=True)
    (study / "contract.yaml").write_text(blocks(PAGE, "yaml")[0])
    (study / "answers.json").write_text(json.dumps(CAPITALS | {"Kenya": "Nairobi city", "Peru": "Cusco"}))
    rows = (json.dumps({"input": country, "expected": city}) for country, city in CAPITALS.items())
    (study / "dev.jsonl").write_text("\n".join(rows))
    (study / "subject.py").write_text(
        "import troth\ndef probe(run, state, inputs): return [troth.Ask(text) for text in inputs]\n"
    )


def test_the_example_runs_and_is_recomputed_only_if_the_auditor_names_it(tmp_path, tmp_path_factory):
    install_example(site := tmp_path_factory.mktemp("site"))
    write_study(tmp_path / "study")

    def command(line, exit_code=0):
        arguments = [sys.executable, "-m", "troth", *line.split(), "--json"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *sys.path])}
        done = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return json.loads(done.stdout)

    troth.keygen(tmp_path / "pi")
    command("freeze study --key pi")
    started = datetime.now(UTC) + timedelta(seconds=2)
    (tmp_path / "study/runs/a.ini").write_text(f"[first]\nstarted = {started.isoformat()}\nseconds = 1.5\n")
    metrics = command("run study --key pi")["metrics"]
    assert (metrics["accuracy"]["mean"], metrics["seconds"]["mean"]) == (0.75, 1.5)

    plain = command("audit study --trust pi.pub")
    skipped = [part for part in plain["not_recomputed"] if "--plugin" in part]
    assert plain["verdicts"] == {"H1": "ACCEPT"}
    assert len(skipped) == 2
    assert skipped[0] in text_of(PAGE)
    command("audit study --trust pi.pub --replay", exit_code=2)
    allowed = command(blocks(PAGE, "sh")[0].removeprefix("troth") + " --replay --recompile")
    assert (allowed["replay"], list(allowed["metrics"])) == ("matched in part", ["accuracy"])
    assert set(allowed["not_recomputed"]).isdisjoint(skipped)


def test_the_page_has_every_name_that_a_plug_in_can_import():
    assert set(troth.plugins.__all__) - set(re.findall(r"`(\w+)[`(]", text_of(PAGE))) == set()
