"""Studies of format 1, and a Troth whose source has been edited."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from studies import Result, Study

import troth

TESTS = Path(__file__).parents[1]
FIXTURES = TESTS / "releases/format1"

_COMMANDS = """
import json, sys, troth, studies
assert troth.__file__.startswith(sys.argv[1]), troth.__file__
print(json.dumps([vars(studies.troth(*command, "--json")) for command in json.loads(sys.argv[2])]))
"""


def released(root, name):
    """A study that Troth 0.1 stored, unpacked in `root` beside its keys and the model."""
    for part in ("test-keys", "model"):
        shutil.copytree(FIXTURES / part, root / part, dirs_exist_ok=True)
    with zipfile.ZipFile(FIXTURES / f"{name}.zip") as archive:
        archive.extractall(root)
    study = object.__new__(Study)
    study.path, study.pi, study.runner = root / name, root / "test-keys/pi", root / "test-keys/runner"
    return study


def plan_of(study):
    """The signed plan that is in force."""
    pins = [entry["body"]["pins"] for entry in study.entries() if "pins" in entry["body"]][-1]
    return json.loads(study.read(f"ledger/evidence/{pins['plan']}"))


def verify(study, *arguments):
    return study.command("verify", "--trust", f"{study.pi}.pub", *arguments)


def freezing(study):
    return ["freeze", study.path, "--key", study.pi, "--runner", f"{study.runner}.pub"]


def running(study):
    return ["run", study.path, "--key", study.runner]


def amending(study):
    return ["amend", study.path, "--key", study.pi, "--reason", "A good reason.", "--yes"]


def auditing(study, *arguments):
    return ["audit", study.path, "--trust", f"{study.pi}.pub", *arguments]


class EditedTroth:
    """A copy of the package in `root`, which stands for another release."""

    def __init__(self, root):
        self.root = root / "edited"
        shutil.copytree(Path(troth.__file__).parent, self.root / "troth")

    def edit(self, pattern, old, new):
        files = [file for file in (self.root / "troth").glob(pattern) if old in file.read_text(encoding="utf-8")]
        assert files, f"{pattern} no longer holds {old!r}"
        for file in files:
            file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
        return self

    def append(self, name, text):
        file = self.root / "troth" / name
        file.write_text(f"{file.read_text(encoding='utf-8')}\n{text}\n", encoding="utf-8")
        return self

    def run(self, *commands):
        """The result of each command. They share one process, which spares them the imports."""
        script = [sys.executable, "-c", _COMMANDS, str(self.root), json.dumps(commands, default=str)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [self.root, TESTS]))}
        done = subprocess.run(script, cwd=self.root, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return [Result(**fields) for fields in json.loads(done.stdout.splitlines()[-1])]
