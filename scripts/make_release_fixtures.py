"""Make small studies with a released Troth, and record what it says of them, for tests/releases.

Usage: python scripts/make_release_fixtures.py TROTH FOLDER [--only NAME ...]

TROTH is the release's executable, which is driven through its command line alone. FOLDER is new, such as
tests/releases/format2. Run this from the release's own checkout and environment, with openssl on PATH.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from release_fixtures import analysis, commands, imports, lifecycle, obligations, streams, with_torch  # noqa: F401 - they add the recipes
from release_fixtures.study import AUDITOR, PI, RECIPES, RUNNER, WAITING, Study


def judged(study):
    outcome, report = study.audit(), study.path / "report/verdict.json"
    deviations = json.loads(report.read_bytes())["deviations"] if report.exists() else []
    keys = ("exit_code", "status", "integrity", "compliance", "verdicts", "metrics")
    return {key: outcome[key] for key in keys} | {
        "findings": sorted({finding["code"] for finding in outcome["findings"]}),
        "deviations": sorted({deviation["code"] for deviation in deviations}),
    }


def replayed(study):
    outcome = study.audit("--replay", "--key", PI)
    return {key: outcome.get(key) for key in ("exit_code", "replay")}


def carried_on(study):
    for name, text in study.arrives.items():
        study.write(name, text)
    signoffs = 0
    while study.command("run", "--key", RUNNER)["exit_code"] == WAITING:
        study.approve()
        signoffs += 1
    return {"signoffs": signoffs, "audit": judged(study), "replay": replayed(study)}


def record(study, folder):
    """Store the study, and then question it, which may change it."""
    with zipfile.ZipFile(folder / f"{study.name}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for path in sorted(path for path in study.path.rglob("*") if path.is_file()):
            archive.write(path, path.relative_to(study.root))
    status, audit = study.command("status"), study.audit()
    facts = {
        "head": audit["head"],
        "beside": study.beside,
        "sealed": study.sealed,
        "status": {key: status[key] for key in ("exit_code", "state", "whose_move", "cells_done") if key in status},
        "audit": judged(study),
    }
    if not audit["verdicts"]:
        return facts | {"arrives": study.arrives, "carried_on": carried_on(study)}
    if items := study.command("items", "--key", PI).get("items"):
        (folder / f"items/{study.name}.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    return facts | {"replay": replayed(study)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("troth")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=RECIPES, metavar="NAME")
    options = parser.parse_args()
    troth, folder = str(Path(shutil.which(options.troth) or options.troth).absolute()), options.folder
    folder.mkdir(parents=True)
    (folder / "items").mkdir()
    expected = {}
    with tempfile.TemporaryDirectory() as work:
        root = Path(work, "studies")
        (root / "test-keys").mkdir(parents=True)
        Path(work, "scratch").mkdir()  # a killed referee leaves its own behind
        os.environ |= {"TMPDIR": f"{work}/scratch", "no_proxy": "127.0.0.1", "OMP_NUM_THREADS": "1"}
        for key in (PI, RUNNER, AUDITOR):
            subprocess.run([troth, "keygen", key], cwd=root, check=True, capture_output=True)
        (root / "test-keys/README.md").write_text("Throwaway keys for tests. They are public, and protect nothing.\n")
        for name in options.only:
            print(name, file=sys.stderr)
            RECIPES[name](study := Study(troth, root, name))
            expected[name] = record(study, folder)
        for shared in (path for path in (root / "test-keys", root / "model") if path.exists()):
            shutil.copytree(shared, folder / shared.name)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
