"""An auditor's machine needs neither torch nor transformers."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

from troth.study.init import examples

RECORDED = sorted(Path(__file__).parents[2].glob("specs/*/recorded"))
DRIVER = """
import json, sys
from studies import troth
try:
    import torch
except ImportError:
    print(json.dumps([(own, result.code, result.err[-500:]) for own in json.load(sys.stdin) for result in [troth(*own)]]))
"""


def test_the_reading_commands_work_where_torch_cannot_be_imported(tmp_path):
    (blocked := tmp_path / "blocked").mkdir()
    for name in ("torch", "transformers", "peft"):  # as files, so that workers cannot import them either
        (blocked / f"{name}.py").write_text(f"raise ModuleNotFoundError('No module named {name}')")
    commands = [["schema"]]
    for recorded in RECORDED:
        study = tmp_path / recorded.parent.name
        with zipfile.ZipFile(recorded / "study.zip") as archive:
            archive.extractall(study)
        commands += [["check", study], ["status", study], ["audit", study, "--trust", recorded / "pi.pub"]]
    nicknames = tmp_path / "nicknames"
    commands += [["register", nicknames], ["diff", nicknames, tmp_path / "pump"], ["items", nicknames]]
    commands += [["check", examples()["lora"]]]
    paths = [str(blocked), str(Path(__file__).parents[1]), str(Path(__file__).parents[2])]
    done = subprocess.run(
        [sys.executable, "-c", DRIVER],
        input=json.dumps(commands, default=str),
        env={"PYTHONPATH": ":".join(paths)},
        capture_output=True,
        text=True,
        check=True,
    )
    results = json.loads(done.stdout)
    assert len(results) == len(commands) > 15
    assert [result for result in results if result[1]] == []
