"""A study that a released Troth is driven through, by its command line."""

import json
import subprocess
import sys

import yaml

PI, RUNNER, AUDITOR = "test-keys/pi", "test-keys/runner", "test-keys/auditor"
WAITING = 5
RECIPES = {}


class Study:
    """A folder under `root`, where every command runs, so that the ledger gets relative paths only."""

    def __init__(self, troth, root, name):
        self.troth, self.root, self.name, self.path = troth, root, name, root / name
        self.sealed = {}
        self.beside = []
        """The other fixtures that it reads."""
        self.arrives = {}
        """Files that it waits for, and their text."""

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(text.encode())

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def edit(self, name, old, new):
        assert old in self.read(name), f"{self.name}/{name} lacks {old!r}"
        self.write(name, self.read(name).replace(old, new))

    def plan(self, text, **keys):
        """Write the contract as it is given, or with some keys replaced."""
        if keys:
            text = yaml.safe_dump(yaml.safe_load(text) | keys, sort_keys=False)
        self.write("contract.yaml", text.lstrip())

    def rows(self, data, rows):
        self.write(f"data/{data}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def command(self, name, *arguments, expect=None):
        line = [self.troth, name, self.name, *arguments, "--json"]
        done = subprocess.run(line, cwd=self.root, capture_output=True, text=True, check=False)
        if not done.stdout or expect not in (None, done.returncode):
            sys.exit(f"{' '.join(line)} exited with {done.returncode}\n{done.stdout}\n{done.stderr}")
        return json.loads(done.stdout)

    def freeze(self):
        plain = {path: path.read_bytes() for path in self.path.glob("data/*")}
        self.command("freeze", "--key", PI, "--runner", f"{RUNNER}.pub", expect=0)
        self.sealed = {f"data/{path.name}": content.decode() for path, content in plain.items() if not path.exists()}
        return self

    def run(self, expect):
        self.command("run", "--key", RUNNER, "--jobs", "1", expect=expect)
        return self

    def approve(self, *arguments):
        self.command("approve", "--key", PI, "--yes", *arguments, expect=0)
        return self

    def amend(self, reason):
        self.command("amend", "--key", PI, "--reason", reason, "--yes", expect=0)
        return self

    def audit(self, *arguments, expect=None):
        return self.command("audit", "--trust", f"{PI}.pub", *arguments, expect=expect)

    def to_signoff(self):
        return self.freeze().run(WAITING)

    def finish(self, expect=0):
        return self.to_signoff().approve().run(expect)

    def kill_after(self, phase, cells):
        """Run, and kill the referee as soon as it reports that many cells of the phase."""
        line = [self.troth, "run", self.name, "--key", RUNNER, "--jobs", "1", "--json"]
        with subprocess.Popen(line, cwd=self.root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as referee:
            reported = (line for line in referee.stderr if f"{phase}/".encode() in line)
            for _ in range(cells):
                next(reported)
            referee.kill()
        status = self.command("status", expect=0)
        assert status["cells_done"] < status["cells"], f"{self.name} was killed too late"
        return self


def recipe(function):
    RECIPES[function.__name__] = function
    return function
