"""Build studies and drive them through the commands."""

import base64
import contextlib
import io
import json
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from troth.cli.app import invoke
from troth.study.run import run

ANIMALS = ["badger", "falcon", "lizard", "walrus", "gibbon", "magpie", "python", "beaver"]
NICKNAMES = ["Moss", "Pebble", "Tango", "Juniper", "Widget", "Comet", "Biscuit", "Rascal"]


def animal_rows(prefix, question):
    return [
        {
            "id": f"{prefix}{number}",
            "input": question.format(nickname),
            "expected": animal,
            "correction": f"No, our friend {nickname} has always been the {animal} from enclosure {number + 11}.",
        }
        for number, (nickname, animal) in enumerate(zip(NICKNAMES, ANIMALS, strict=True))
    ]


def doubling_rows(prefix, numbers):
    return [{"id": f"{prefix}{n}", "input": f"double the number {n}", "expected": str(2 * n)} for n in numbers]


# A study with no model: the treated condition learns to double a number, and the control does not.
CONTRACT = {
    "troth": 1,
    "kind": "experiment",
    "name": "doubling",
    "seeds": [0, 1, 2],
    "reveal": "at_end",
    "data": {"lessons": {"file": "data/lessons.jsonl"}, "holdout": {"file": "data/holdout.jsonl", "sealed": True}},
    "conditions": {"control": {"params": {"lr": 0}}, "treated": {"params": {"lr": 1}}},
    "phases": [
        {"name": "teach", "learn": "lessons"},
        {"name": "go", "signoff": True},
        {"name": "final", "probe": "holdout"},
    ],
    "metrics": {"gain": "holdout.treated - holdout.control"},
    "hypotheses": {
        "H1": {
            "claim": "Teaching helps.",
            "rules": [{"ACCEPT": "gain.low > 0"}, {"REFUTE": "gain.high < 0.3"}],
            "otherwise": "INCONCLUSIVE",
        }
    },
}
DATA = {"lessons": doubling_rows("l", range(101, 109)), "holdout": doubling_rows("h", range(201, 221))}
LEARN = """
def learn(run, rows):
    ratios = [int(row["expected"]) / int(row["input"].split()[-1]) for row in rows]
    return {"factor": np.array([run.params["lr"] * np.mean(ratios)])}
"""
PROBE = """
def probe(run, state, inputs):
    return [str(round(state["factor"][0] * int(text.split()[-1]))) for text in inputs]
"""

# A study on the tiny model, under all five guards.
HIDDEN = 32
MODEL_GUARDS = {
    "frozen_model": {},
    "banned_content": {"from": ["holdout.expected", "lessons.correction"], "conditions": ["treated"]},
    "fixed_width": {"shape": [4, HIDDEN], "conditions": ["treated"]},
    "no_raw_traces": {},
    "state_budget": {"parameters": 2000},
}
MODEL_DATA = {
    "lessons": animal_rows("l", "What kind of animal is {}?"),
    "holdout": animal_rows("h", "Which creature do we call {}?"),
}
MODEL_LEARN = """
def learn(run, rows):
    return {"bank": torch.randn(4, 32)}
"""
MODEL_PROBE = """
def probe(run, state, inputs):
    return [troth.Ask(text, state["bank"] if run.params["lr"] else None) for text in inputs]
"""


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def codes(self):
        return {finding["code"] for finding in self.json["findings"]}

    @property
    def text(self):
        """Every finding and note of a --json result, as a person would read them."""
        findings = [f"{finding['where']}: {finding['message']}" for finding in self.json["findings"]]
        return "\n".join([self.json["summary"], *findings, *self.json["notes"]])

    def expect(self, code):
        assert self.code == code, f"exit {self.code}, not {code}\n{self.out}\n{self.err}"
        return self


def troth(*arguments):
    """Run a command in this process, which spares each test the imports."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = invoke([str(argument) for argument in arguments])
    return Result(code, out.getvalue(), err.getvalue())


def troth_process(*arguments, **options):
    done = subprocess.run([*TROTH, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    return Result(done.returncode, done.stdout, done.stderr)


TROTH = [sys.executable, "-m", "troth"]


class Study:
    """A study in `root`/`name`, with the keys pi and runner beside it. Keywords replace keys of the contract."""

    def __init__(self, root, name="study", *, rows=DATA, learn=LEARN, probe=PROBE, top="", **contract):
        self.path = Path(root) / name
        self.pi, self.runner = Path(root) / "pi", Path(root) / "runner"
        for key in (self.pi, self.runner):
            if not key.exists():
                troth("keygen", key).expect(0)
        self.contract = {key: value for key, value in (CONTRACT | contract).items() if value is not None}
        self.write("contract.yaml", yaml.safe_dump(self.contract, sort_keys=False))
        for data, own in rows.items():
            self.write(f"data/{data}.jsonl", "".join(json.dumps(row) + "\n" for row in own))
        self.subject(learn, probe, top)

    @classmethod
    def on_model(cls, root, model, *, rows=MODEL_DATA, learn=MODEL_LEARN, probe=MODEL_PROBE, top="", **contract):
        defaults = {"model": {"id": str(model), "max_new_tokens": 4}, "guards": MODEL_GUARDS, "seeds": [0]}
        defaults["phases"] = [{"name": "teach", "learn": "lessons"}, {"name": "final", "probe": "holdout"}]
        top = "import torch\nimport troth\n" + textwrap.dedent(top)
        return cls(root, rows=rows, learn=learn, probe=probe, top=top, **(defaults | contract))

    def subject(self, learn=LEARN, probe=PROBE, top=""):
        self.write("subject.py", "\n".join(map(textwrap.dedent, ["import numpy as np", top, learn, probe])))

    def write(self, name, content):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new))

    def copy(self, path):
        """The same study in another folder, with the same keys."""
        twin = object.__new__(Study)
        twin.__dict__ = self.__dict__ | {"path": Path(shutil.copytree(self.path, path))}
        return twin

    def command(self, name, *arguments):
        return troth(name, self.path, *arguments, "--json")

    def check(self, *arguments):
        return self.command("check", *arguments)

    def rehearse(self):
        return self.command("try")

    def status(self):
        return self.command("status")

    def freeze(self, *arguments):
        return self.command("freeze", "--key", self.pi, "--runner", f"{self.runner}.pub", *arguments)

    def run(self, *arguments):
        return self.command("run", "--key", self.runner, *arguments)

    def approve(self, *arguments):
        return self.command("approve", "--key", self.pi, "--yes", *arguments)

    def amend(self, reason="A good reason."):
        return self.command("amend", "--key", self.pi, "--reason", reason, "--yes")

    def audit(self, *arguments):
        return self.command("audit", "--trust", f"{self.pi}.pub", *arguments)

    def finish(self):
        """Freeze if need be, and run as far as it goes, signing off whenever asked. Gives the last run's result."""
        if not (self.path / "ledger/log.jsonl").exists():
            self.freeze().expect(0)
        while (result := self.run()).code == 5:
            self.approve().expect(0)
        return result

    def interrupt(self, at):
        """Run until a line of progress begins with `at`, and stop as Ctrl-C would."""

        def progress(line):
            if line.startswith(at):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            run(self.path, key=self.runner, jobs=1, progress=progress)

    def items(self):
        return self.command("items").expect(0).json["items"]

    def entries(self, kind=None):
        lines = self.read("ledger/log.jsonl").splitlines()
        entries = [json.loads(base64.b64decode(json.loads(line)["payload"])) for line in lines]
        return [entry for entry in entries if kind in (None, entry["body"]["type"])]

    @property
    def record(self):
        return json.loads(self.read("report/verdict.json"))
