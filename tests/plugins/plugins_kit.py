"""The toy plug-in, installed in a folder on the path, and studies that use it."""

import importlib
import os
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from studies import Study, doubling_rows

from troth.contracts import written_keys

TOY = "troth-toy"
UNITS, INFO = "troth_toy/units.py", "troth_toy-1.0.dist-info"
ROWS = {"dev": doubling_rows("d", range(101, 105)), "holdout": doubling_rows("h", range(201, 261))}
MODEL = {"backend": "multiplier", "id": "doubler"}
DEV, FINAL = {"name": "trial", "probe": "dev"}, {"name": "final", "probe": "holdout"}
IMPORT = {
    "name": "outside",
    "import": {"from": "runs", "format": "pairs", "numbers": {"score": "accuracy"}, "condition": "condition"},
}
# The control asks about the next number, so its answers are off by 2.
PROBE = """
def probe(run, state, inputs):
    return [troth.Ask(f"double {int(text.split()[-1]) + 1 - run.params['lr']}") for text in inputs]
"""


class Site:
    """A folder of installed distributions."""

    def __init__(self, path):
        self.path = Path(shutil.copytree(Path(__file__).parent / "toy", path))
        self.forget()

    def forget(self):
        """As if a new process began."""
        for name in [name for name in sys.modules if name.startswith(("troth_toy", "other_plugin"))]:
            del sys.modules[name]
        for folder in list(self.path.rglob("__pycache__")):
            shutil.rmtree(folder)
        importlib.invalidate_caches()
        written_keys._unit_annotations.cache_clear()

    def edit(self, old, new, file=UNITS):
        text = (self.path / file).read_text(encoding="utf-8")
        assert text.count(old) == 1
        (self.path / file).write_text(text.replace(old, new), encoding="utf-8")
        self.forget()

    def uninstall(self):
        for folder in ("troth_toy", INFO):
            shutil.rmtree(self.path / folder)
        self.forget()

    def install_other(self, entry_points, source=""):
        info = self.path / "other_plugin-2.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: other-plugin\nVersion: 2.0\n")
        (info / "entry_points.txt").write_text(entry_points)
        (self.path / "other_plugin.py").write_text(source)
        self.forget()


@contextmanager
def installed(path):
    site = Site(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site.path)
        patch.setenv("PYTHONPATH", str(site.path), prepend=os.pathsep)
        yield site
    site.forget()


def toy_study(root, probe=PROBE, rows=ROWS, **contract):
    """With the toy's scorer, guard and back end."""
    defaults = {
        "seeds": [0],
        "data": {"dev": {"file": "data/dev.jsonl"}, "holdout": {"file": "data/holdout.jsonl", "sealed": True}},
        "model": MODEL,
        "score": "near",
        "guards": {"short_prompts": {"characters": 20}},
        "phases": [DEV, FINAL],
    }
    return Study(root, rows=rows, learn="", probe=probe, top="import troth", **(defaults | contract))


def line_of(study, text):
    """As a finding names it."""
    return f"contract.yaml:{[line.strip() for line in study.read('contract.yaml').splitlines()].index(text) + 1}"


def write_runs(study):
    for seed in study.contract["seeds"]:
        for condition, accuracy in (("control", 0.25), ("treated", 0.75)):
            pairs = f"condition={condition} seed={seed} accuracy={accuracy} started={time.time()}"
            study.write(f"runs/{condition}{seed}.txt", pairs)


def accuses_nobody(result):
    """Whether a failure is put down to the toy plug-in alone."""
    outcome = result.json
    facts = (result.codes, outcome["integrity"], outcome["compliance"], outcome["verdicts"])
    return facts == ({"plugin"}, "ok", "clean", {}) and TOY in result.text and "subject.py" not in result.text
