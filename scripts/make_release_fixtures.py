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
import threading
import time
import zipfile
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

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


# Studies with no model, in which the treated condition learns to double a number.

DOUBLING = """
troth: 1
kind: experiment
name: doubling
seeds: [0, 1]
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true, cluster: family}
conditions:
  control: {params: {lr: 0}}
  treated: {params: {lr: 1}}
phases:
  - {name: teach, learn: lessons}
  - {name: go, signoff: true}
  - {name: final, probe: holdout}
guards: {no_raw_traces: {}, state_budget: {parameters: 10}}
metrics:
  gain: {value: holdout.treated - holdout.control, by: stage}
hypotheses:
  H1:
    claim: Teaching helps.
    rules: [ACCEPT: gain.mean > 0.5, REFUTE: gain.high < 0.3]
"""
DOUBLER = """\
import numpy as np


def learn(run, rows):
    ratios = [int(row["expected"]) / int(row["input"].split()[-1]) for row in rows]
    run.log(loss=1.0)
    run.log(loss=1.0 - run.params["lr"] / 2)
    return {"factor": np.array([run.params["lr"] * np.mean(ratios)])}


def probe(run, state, inputs):
    numbers = [int(text.split()[-1]) for text in inputs]
    return [str(round(state["factor"][0] * n) + ((n + run.seed) % 7 == 0)) for n in numbers]
"""
PROBE = "def probe(run, state, inputs):\n"


def doubling_rows(prefix, first, count):
    return [
        {"id": f"{prefix}{n}", "input": f"double the number {n}", "expected": str(2 * n), "stage": n % 2}
        | {"family": f"f{n // 2}", "delay": 1 + n % 3, "stale": str(2 * n + 1)}
        for n in range(first, first + count)
    ]


def doubling(study, **keys):
    study.plan(DOUBLING, **keys)
    study.rows("lessons", doubling_rows("l", 102, 6))
    study.rows("holdout", doubling_rows("h", 202, 8))
    study.write("subject.py", DOUBLER)
    return study


def slowed(study):
    """Each probe takes long enough for a kill to fall between two."""
    study.edit("subject.py", "import numpy", "import time\n\nimport numpy")
    study.edit("subject.py", PROBE, PROBE + "    time.sleep(0.05)\n")
    return study


def with_outage(study):
    """Run into a crash on sealed data that needs no mending: it stops by the clock."""
    until = int(time.time()) + 20
    study.edit("subject.py", "import numpy", "import time\n\nimport numpy")
    crash = f'    if run.seed == 1 and time.time() < {until}:\n        raise RuntimeError("outage 4711")\n'
    study.edit("subject.py", PROBE, PROBE + crash)
    study.finish(expect=1)
    time.sleep(max(0, until - time.time()))
    return study


def tear(study):
    study.write("ledger/log.jsonl", study.read("ledger/log.jsonl")[:-300])
    return study


@recipe
def finished(study):
    doubling(study).finish()


@recipe
def frozen(study):
    doubling(study).freeze()


@recipe
def awaiting_signoff(study):
    doubling(study).to_signoff()


@recipe
def signed_off(study):
    doubling(study).to_signoff().approve()


@recipe
def killed(study):
    slowed(doubling(study)).to_signoff().approve().kill_after("final", 2)


@recipe
def torn(study):
    tear(slowed(doubling(study)).to_signoff().approve().kill_after("final", 2))


@recipe
def crashed(study):
    with_outage(doubling(study))


@recipe
def eventful(study):
    """Finished after a crash, a mended subject, a second sign-off, a torn line, a deviation and an early unsealing."""
    slowed(doubling(study)).edit("subject.py", PROBE, PROBE + "    raise KeyError\n")
    study.finish(expect=1).edit("subject.py", "    raise KeyError\n", "")
    study.run(WAITING).command("deviate", "--key", RUNNER, "--reason", "The machine was shared.", expect=0)
    study.approve().command("unseal", "--key", PI, expect=0)
    tear(study.kill_after("final", 2)).run(0)


@recipe
def fallback(study):
    doubling(study, fallback={"seeds": [0], "if_crash": True, "if_seed_exceeds": "15 min"})
    study.edit("subject.py", "    ratios =", "    if run.seed == 1:\n        raise MemoryError\n    ratios =")
    study.finish()


@recipe
def amended_before_results(study):
    doubling(study).freeze().edit("contract.yaml", "< 0.3", "< 0.2")
    study.rows("lessons", doubling_rows("l", 102, 8))
    study.amend("Two lessons were missing.").run(WAITING).approve().run(0)


@recipe
def amended_after_results(study):
    doubling(study).finish().edit("contract.yaml", "> 0.5", "> 0.95")
    study.amend("The bar was too low.").run(0)


@recipe
def refused(study):
    doubling(study).to_signoff().approve("--refuse", "The code is unread.").run(0)


@recipe
def failed_gate(study):
    teach, *rest = yaml.safe_load(DOUBLING)["phases"]
    doubling(study, phases=[teach, {"name": "large", "gate": "teach.treated.parameters.mean > 5"}, *rest])
    study.freeze().run(0)


@recipe
def invalid(study):
    doubling(study).edit("subject.py", 'return {"factor"', 'return {"spare": np.zeros(20), "factor"')
    study.freeze().run(4)


@recipe
def never_revealed(study):
    doubling(study, reveal="never").finish()


@recipe
def never_revealed_killed(study):
    slowed(doubling(study, reveal="never")).to_signoff().approve().kill_after("final", 2)


def depending(study):
    study.beside = ["finished"]
    hypotheses = {name: {"claim": "Teaching helps.", "rules": [{"ACCEPT": "gain.mean > 0.5"}]} for name in ("H1", "H2")}
    depends_on = {
        "groundwork": {"study": "../finished", "hypothesis": "H1"},
        "unmet": {"study": "../finished", "hypothesis": "H1", "verdict": "REFUTE", "blocks": ["H2"]},
    }
    return doubling(study, hypotheses=hypotheses, depends_on=depends_on)


@recipe
def dependent(study):
    depending(study).finish()


@recipe
def dependent_awaiting_signoff(study):
    depending(study).to_signoff()


@recipe
def countersigned(study):
    doubling(study).finish().audit("--replay", "--countersign", AUDITOR, expect=0)


OPENSSL = """
[req]
distinguished_name = names
[names]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[signer]
basicConstraints = critical, CA:false
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = authority
[authority]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256, sha512
ess_cert_id_alg = sha256
"""


@recipe
def timestamped(study):
    """By an authority on loopback, which is gone afterwards. So the PI can sign nothing more."""
    folder = study.root / "authority"
    folder.mkdir()
    (folder / "openssl.cnf").write_text(OPENSSL)

    def openssl(line):
        command = ["openssl", *line.split(), "-config", "openssl.cnf"]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout

    class Authority(BaseHTTPRequestHandler):
        def do_POST(self):
            (folder / "query").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(openssl("ts -reply -queryfile query"))

        def log_message(self, *_):
            pass

    for name, issuer in {"root": "", "signer": "-CA root.pem -CAkey root.key"}.items():
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        openssl(f"req -x509 {key} -days 36500 -subj /CN=Test-{name} -extensions {name} -out {name}.pem {issuer}")
    with HTTPServer(("127.0.0.1", 0), Authority) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        doubling(study, timestamps={"url": f"http://127.0.0.1:{server.server_port}/", "certificate": "root.pem"})
        study.write("root.pem", (folder / "root.pem").read_text())
        study.finish()
        server.shutdown()


# Nearly every key of the analysis, on CSV and generated data. Some keys spell out their default.

ANALYSIS = """
troth: 1
kind: experiment
name: analysis
title: Nearly every key of the analysis
notes: [The rows are made up., "Text beyond ASCII: \u00b5 \u2264 1."]
seeds: [0, 1]
data:
  lessons: {file: data/lessons.jsonl, sealed: false}
  dev: {generate: draw.py:rows, params: {first: 302, count: 6}}
  holdout:
    file: data/holdout.csv
    sealed: true
    public: false
    overlaps: [dev]
    columns: {id: key, input: question, expected: answer}
    cluster: family
vocabulary: [double, {from: lessons.stage}]
assets: [settings.json]
params: {steps: 64_000, decay: 1e-3}   # numbers that YAML 1.1 reads as text
conditions:
  control: {params: {lr: 0}}
  grid: {sweep: {lr: [-0.5, 1]}}
matched:
  - {conditions: [control, grid], vary: [lr]}
phases:
  - {name: teach, learn: lessons, show: [input, expected], once: false}
  - {name: training, measure: [loss], conditions: [grid]}
  - {name: develop, probe: dev, numbers: [confidence]}
  - {name: feasible, gate: max(dev.grid) >= 0.6}
  - name: tune
    calibrate:
      threshold: quantile(dev.control.confidence, 0.1)
      best: argmax(dev.control, dev.grid_lr_1)
  - {name: go, signoff: true}
  - {name: final, probe: holdout, numbers: [confidence]}
score: exact
scores:
  within: contains
  near: {tolerance: 1.5}
  leaked: {match: exact, against: stale}
  closeness: {function: scorer.py:score, range: [0, 1]}
guards:
  no_raw_traces: {conditions: [grid]}
  state_budget: {parameters: 10, bytes: 1 kB}
limits: {time: 2 h, memory: 16 GB, threads: 1}
confinement: best
reveal: at_end
replay: {tolerance: 1e-6}
log: logs/{date}_analysis.md
interval: {level: 0.95, over: [seeds, items]}
for_each:
  step: [0, 1]
metrics:
  gain:
    value: holdout.best - holdout.control
    by: [stage, delay]
    spread: {seeds: 0.02, items: 0.4, noise: 0.1}
  narrow: {value: holdout.best.closeness - holdout.control.closeness, interval: {level: 0.9, over: [items]}}
  "near_{step}": holdout.best.near[stage={step}]
  sweep: holdout.grid
  picked: mean(holdout.grid(lr=1)) - mean(holdout.grid(lr=-0.5))
  both: [holdout.best.within, holdout.best.leaked]
  per_byte: gain / teach.grid_lr_1.bytes
  loss: training.grid_lr_1.loss
  middle: median(holdout.best.closeness)
  trimmed: iqm(holdout.best.confidence)
  miscalibration: ece(holdout.best.confidence, holdout.best, 5)
  welch: unpaired(holdout.best, holdout.control)
  by_seed: over_seeds(holdout.best[delay!=1])
  curved: sqrt(abs(gain)) + log(exp(gain))
  chance: p(gain > 0.02)
exploratory:
  gained: learned(holdout.control, holdout.best)
  forgotten: degraded(holdout.best, holdout.control)
  scatter: sd(holdout.best.closeness)
families:
  primary:
    overall: gain > 0
    "stage_{step}": gain[stage={step}] > 0
surfaces:
  fidelity: {title: Right answers, value: holdout.best, rows: stage, columns: [delay], supported: {delay: 0.1}}
  kinds: {value: {near: holdout.best.near, leaked: holdout.best.leaked}, columns: stage}
hypotheses:
  H1:
    claim: Teaching helps.
    gate: holdout.control.mean < 0.9
    rules:
      - ACCEPT: holm(primary.overall) < 0.4 and seeds(gain > 0) >= 2
      - REFUTE: gain.high < 0.05
    otherwise: INCONCLUSIVE
  "H-{step}":
    claim: It helps at stage {step}.
    rules:
      - KEEP: holm(primary.stage_{step}) < 0.025
    otherwise: REVIEW
  H-same:
    claim: Teaching changes nothing.
    rules:
      - ACCEPT: equivalent(gain, 0.05)
      - REFUTE: any(each(gain, stage).mean > threshold) and noninferior(narrow, 0.1)
  H-gated:
    claim: A control that already doubles gains too.
    gate: holdout.control.mean > 0.5
    rules: [ACCEPT: all_seeds(gain > 0)]
conclusions:
  - {when: {H1: [ACCEPT, INCONCLUSIVE], H-gated: BLOCKED}, say: The control never learned to double.}
"""
ANALYSIS_SUBJECT = """

def probe(run, state, inputs):
    confidences = [(int(text.split()[-1]) % 5 + 1) / 10 for text in inputs]
    answers = doubled(run, state, inputs)
    return [troth.Answer(a, numbers={"confidence": c}) for a, c in zip(answers, confidences)]


def measure(run):
    return {"loss": json.loads(Path("settings.json").read_text())["floor"] + run.seed / 8}
"""
DRAW = """\
def rows(seed, first, count):
    for n in range(first, first + count):
        yield {"input": f"double the number {n}", "expected": str(2 * n), "stale": str(2 * n + 1)}
"""


def analysing(study):
    study.plan(ANALYSIS)
    study.rows("lessons", doubling_rows("l", 102, 6))
    lines = [";".join(map(str, row.values())) for row in doubling_rows("h", 202, 12)]
    study.write("data/holdout.csv", "\r\n".join(["\ufeffkey;question;answer;stage;family;delay;stale", *lines, ""]))
    study.write("draw.py", DRAW)
    study.write("scorer.py", 'def score(answer, row):\n    return 1 / (1 + abs(int(answer) - int(row["expected"])))\n')
    study.write("settings.json", '{"floor": 0.25}\n')
    study.write("doubler.py", DOUBLER)
    imports = "import json\nfrom pathlib import Path\n\nimport troth\nfrom doubler import learn, probe as doubled\n"
    study.write("subject.py", imports + ANALYSIS_SUBJECT)
    return study


@recipe
def analysis(study):
    analysing(study).finish()


@recipe
def analysis_signed_off(study):
    analysing(study).to_signoff().approve()


INTERVENTIONS = """
troth: 1
kind: experiment
name: interventions
seeds: [0, 1]
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true, public: true}
conditions:
  full: {}
  shuffled: {permute: [expected, hint]}
  zeroed: {state_of: full, zero: ["table.*"]}
  swapped: {state_of: full, swap: {tensors: [table.codes], donor: shuffled, next_seed: true}}
phases:
  - {name: prepare, learn: lessons, once: true}
  - {name: teach, learn: lessons}
  - {name: final, probe: holdout}
score: {tolerance: 0.01}
guards:
  frozen_state: {tensors: ["base.*"]}
  state_budget: {bytes: 256}
limits: {time: 10 min, memory: 8 GB, threads: 2}
replay: {tolerance: 0.001}
metrics:
  gain: holdout.full - holdout.shuffled
  damage: holdout.full - holdout.zeroed
  followed: holdout.swapped.as_taught
hypotheses:
  H1: {claim: The answers come from the table., rules: [ACCEPT: damage.mean > 0.5 and followed.mean > 0.5]}
"""
TABULATOR = """\
import numpy as np


def learn(run, rows):
    if run.phase == "prepare":
        return {"base.scale": np.ones(1)}
    codes = np.zeros(4)
    for row in rows:
        codes[row["input"] % 4] = row["expected"]
    return {"base.scale": run.state["base.scale"], "table.codes": codes}


def probe(run, state, inputs):
    return [float(state["base.scale"][0] * state["table.codes"][n % 4]) for n in inputs]
"""


@recipe
def interventions(study):
    """Its sealed data has no sign-off, so the freeze opens it."""
    study.plan(INTERVENTIONS)
    for data, numbers in {"lessons": range(4), "holdout": range(8, 12)}.items():
        study.rows(data, [{"input": n, "expected": n % 4 + 1, "hint": f"class {n % 4}"} for n in numbers])
    study.write("subject.py", TABULATOR)
    study.freeze().run(0)


# Studies with torch.

LATENT = """
troth: 1
kind: experiment
name: latent
model: {id: ../model, max_new_tokens: 4, dtype: float32, batch_size: 32}
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true}
conditions: {control: {}, treated: {}}
phases:
  - {name: teach, learn: lessons}
  - {name: go, signoff: true}
  - {name: final, probe: holdout}
score: contains
scores: {length: {function: scorer.py:length, range: [0, 100]}}
guards:
  frozen_model: {}
  banned_content: {from: [holdout.expected, lessons.correction], allow: [one word], conditions: [treated]}
  fixed_width: {shape: [4, 32], conditions: [treated]}
  no_raw_traces: {}
  state_budget: {parameters: 2000}
metrics:
  gain: holdout.treated - holdout.control
  longer: holdout.treated.length - holdout.control.length
  silent: holdout.control.abstained
hypotheses:
  H1: {claim: A random bank teaches the model., rules: [ACCEPT: gain.low > 0], otherwise: REFUTE}
"""
BANKER = """\
import numpy as np
import torch
import troth


def learn(run, rows):
    return {"bank": torch.from_numpy(np.random.RandomState(run.seed).randn(4, 32)).float()}


def probe(run, state, inputs):
    return [troth.Ask(text, state["bank"] if run.condition == "treated" else None, prefill="A") for text in inputs]
"""
ADAPTER = """
troth: 1
kind: experiment
name: adapter
seeds: [0]
model:
  id: ../model
  in_place_of: example/larger-model
  system: Name the animal.
  batch_size: 8
  adapter: {rank: 2, alpha: 8, modules: [q_proj, v_proj], layers: [1], conditions: [lora]}
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true}
conditions: {bare: {}, lora: {}}
phases:
  - {name: teach, learn: lessons}
  - {name: tune, probe: lessons, conditions: [lora], choices: [badger, falcon, lizard, walrus]}
  - {name: final, probe: holdout, choices: {fields: options, normalise: tokens, before: " ", after: "."}}
guards: {frozen_model: {}, state_budget: {parameters: 448}}
metrics:
  gain: holdout.lora - holdout.bare
  sureness: holdout.lora.confidence
hypotheses:
  H1: {claim: A random adapter helps., rules: [ACCEPT: gain.low > 0], otherwise: REFUTE}
"""
ADAPTING = """\
import numpy as np
import troth


def learn(run, rows):
    if run.condition == "bare":
        return {}
    shapes = {"q_proj.lora_A": (2, 32), "q_proj.lora_B": (32, 2), "v_proj.lora_A": (2, 32), "v_proj.lora_B": (16, 2)}
    chance, block = np.random.RandomState(run.seed), "base_model.model.model.layers.1.self_attn"
    return {f"{block}.{name}.weight": chance.randn(*shape).astype("float32") / 5 for name, shape in shapes.items()}


def probe(run, state, inputs):
    return [troth.Ask(text) for text in inputs]
"""
ANIMALS = {"Moss": "badger", "Pebble": "falcon", "Tango": "lizard", "Juniper": "walrus"}


def on_model(study, contract, subject):
    study.beside = ["model"]
    if not (study.root / "model").exists():
        sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
        from tiny_models import save_tiny_model

        save_tiny_model(study.root / "model")
    study.plan(contract)
    study.write("subject.py", subject)
    for data, question in {"lessons": "What kind of animal is {}?", "holdout": "Which creature do we call {}?"}.items():
        rows = [
            {"id": f"{data[0]}-{name}", "input": question.format(name), "expected": animal}
            | {"correction": f"No, our friend {name} has always been the {animal}.", "options": [*ANIMALS.values()]}
            for name, animal in ANIMALS.items()
        ]
        study.rows(data, rows)
    return study


def banking(study):
    study.write("scorer.py", "def length(answer, row):\n    return len(answer)\n")
    return on_model(study, LATENT, BANKER)


@recipe
def latent(study):
    banking(study).finish()


@recipe
def latent_signed_off(study):
    banking(study).to_signoff().approve()


@recipe
def adapter(study):
    on_model(study, ADAPTER, ADAPTING).freeze().run(0)


WATCHED = """
troth: 1
kind: experiment
name: watched
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl}
conditions: {still: {}, adapting: {}}
phases:
  - {name: teach, learn: lessons}
  - {name: final, probe: holdout}
guards:
  frozen_model:
    may_change:
      adapting: {layers: [Linear], tensors: ["*bias"], reset_every: 2}
metrics:
  gain: holdout.adapting - holdout.still
hypotheses:
  H1: {claim: Moving the bias helps., rules: [ACCEPT: gain.mean > 0.5]}
"""
WATCHER = """\
import torch


def learn(run, rows):
    return {"weight": torch.full((1, 1), 2.0), "bias": torch.zeros(1)}


def probe(run, state, inputs):
    network = torch.nn.Linear(1, 1).eval()
    network.load_state_dict(state)
    run.watch(network)
    network(torch.zeros(1))
    if run.condition == "adapting":
        network.bias.data += 1
    return [round(network(torch.tensor([float(n)])).item()) for n in inputs]
"""


@recipe
def watched(study):
    study.plan(WATCHED)
    for data, numbers in {"lessons": range(2), "holdout": range(10, 14)}.items():
        study.rows(data, [{"input": n, "expected": 2 * n + 1} for n in numbers])
    study.write("subject.py", WATCHER)
    study.freeze().run(0)


# Results from elsewhere.

IMPORT = """
troth: 1
kind: experiment
name: warmup
seeds: [0, 1]
data:
  questions: {file: data/questions.jsonl}
conditions:
  control: {params: {warmup: 0}}
  treated: {params: {warmup: 500}}
phases:
  - name: training
    import:
      from: runs.csv
      numbers: {score: accuracy, loss: loss}
      exclude: {smoke: {purpose: smoke}}
      duplicates: first
  - name: final
    conditions: [control, treated]
    import:
      {from: answers.csv, format: table, numbers: {score: right}, ranges: {score: [0, 1]}, items: questions,
       item: question, condition: arm, seed: seed, run: name, started: began, timezone: UTC}
metrics:
  lead: training.treated - training.control
  loss: training.treated.loss
  gain: {value: final.treated - final.control, by: stage}
hypotheses:
  H1: {claim: Warm-up helps., rules: [ACCEPT: lead.mean > 0.05 and gain.mean > 0]}
"""


def importing(study):
    """Gives the lines of answers.csv, of which the last four are the last run."""
    study.plan(IMPORT)
    study.rows("questions", doubling_rows("q", 0, 4))
    study.freeze()
    time.sleep(2)
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}"
    runs = ["0,0,0.12,2.0,smoke", "0,0,0.71,0.9,", "0,1,0.69,0.8,", "500,0,0.78,0.6,", "500,1,0.8,0.5,", "9,0,0.5,1,"]
    study.write("runs.csv", "warmup,seed,accuracy,loss,purpose,started\n" + "".join(f"{r},{now}Z\n" for r in runs))
    scores = {("control", 0): "1000", ("control", 1): "0110", ("treated", 0): "1101", ("treated", 1): "1111"}
    return ["name,arm,seed,began,question,right\n"] + [
        f"{arm}-{seed},{arm},{seed},{now},q{n},{right}\n"
        for (arm, seed), rights in scores.items()
        for n, right in enumerate(rights)
    ]


@recipe
def imported(study):
    study.write("answers.csv", "".join(importing(study)))
    study.run(0)


@recipe
def imported_awaiting_runs(study):
    lines = importing(study)
    study.write("answers.csv", "".join(lines[:-4]))
    study.run(WAITING).arrives = {"answers.csv": "".join(lines)}


# Scripts and a data folder.

COMMAND = """
troth: 1
kind: experiment
name: scripts
folders: {train: training}
data:
  holdout: {file: data/holdout.csv, sealed: true, columns: {input: x, expected: y}}
conditions:
  untrained: {params: {lr: 0}}
  trained: {params: {lr: 1}}
phases:
  - name: fit
    learn: train
    command: python train.py {lr} {train} {out}
    output: [model.txt]
  - {name: weigh, measure: [size], conditions: [trained], command: [python, weigh.py, "{state}/model.txt"]}
  - {name: go, signoff: true}
  - name: final
    probe: holdout
    command: python predict.py {state}/model.txt {inputs} {out}/predictions.csv
    answer: guess
guards: {state_budget: {bytes: 1 kB}}
metrics:
  gain: holdout.trained - holdout.untrained
  size: weigh.trained.size
hypotheses:
  H1: {claim: Training helps., rules: [ACCEPT: gain.low > 0, REFUTE: gain.high < 0.05]}
"""
SCRIPTS = {
    "training/first.txt": "3 6\n",
    "training/more/second.txt": "5 10\n",
    "train.py": """\
import sys
from pathlib import Path

lr, folder, out = sys.argv[1:]
pairs = [list(map(int, path.read_text().split())) for path in Path(folder).rglob("*.txt")]
Path(out, "model.txt").write_text(str(int(lr) * sum(y for _, y in pairs) // sum(x for x, _ in pairs)))
Path(out, "notes.log").write_text("not part of the state")
""",
    "weigh.py": 'import sys\n\nprint("size:", open(sys.argv[1]).read())\n',
    "predict.py": """\
import csv
import sys

model, inputs, out = sys.argv[1:]
factor = int(open(model).read())
with open(out, "w") as file:
    print("guess", *(factor * int(row["x"]) for row in csv.DictReader(open(inputs))), sep="\\n", file=file)
""",
}


def scripted(study):
    study.plan(COMMAND)
    study.write("data/holdout.csv", "x,y\n" + "".join(f"{n},{2 * n}\n" for n in (0, *range(21, 28))))
    for name, text in SCRIPTS.items():
        study.write(name, text)
    return study


@recipe
def command(study):
    scripted(study).finish()


@recipe
def command_awaiting_signoff(study):
    scripted(study).to_signoff()


# Streams.

STREAMS = """
troth: 1
kind: experiment
name: registers
data:
  dev: {generate: draw.py:streams, params: {count: 4, start: 100}}
  test: {generate: draw.py:streams, params: {count: 8, start: 0}, sealed: true}
conditions: {keeper: {}, idle: {}}
phases:
  - {name: teach, learn: dev}
  - {name: develop, probe: dev, conditions: [keeper], stream: {every: 2}, numbers: [writes]}
  - {name: go, signoff: true}
  - name: final
    probe: test
    conditions: [keeper]
    stream: true
    numbers: [writes]
    lesions:
      channels: [left, right]
      by: [zero, mean, resample, swap, reset, replace]
      within: [side]
      matched: pair
      control: idle
      restore: resample
guards:
  carried_budget: {numbers: 2, bytes: 1 kB, values: [0, 9]}
for_each:
  channel: [left, right]
  method: [zero, mean, resample, swap, reset, replace]
metrics:
  "{method}_{channel}": test.keeper - test.keeper.{method}_{channel}
  restored: test.keeper.only_left - test.keeper.silenced
  writes: dev.keeper.writes
hypotheses:
  H1: {claim: The left register serves the left., rules: [ACCEPT: "zero_left[side=left].mean > 0.5"]}
surfaces:
  damage: {value: "zero_{channel}", rows: channel, columns: side}
"""
DRAW_STREAMS = """\
import random


def streams(seed, count, start):
    chance = random.Random(start)
    for number in range(count):
        events = [[side, 1 + int(9 * chance.random())] for side in ("left", "right") * 2]
        side = ("left", "right")[number % 2]
        row = {"expected": dict(events)[side], "side": side, "pair": number // 2}
        yield {"input": {"events": events, "query": side}, **row}
"""
KEEPER = """\
import numpy as np


def learn(run, rows):
    return {"gain": np.array([float(run.condition == "keeper")])}


def blank(run, state):
    return {"left": np.zeros(()), "right": np.zeros(())}


def carry(run, state, carried, events):
    for row, stream in enumerate(events):
        for side, value in stream:
            carried[side][row] = value * state["gain"][0]
    run.count(writes=[len(stream) for stream in events])
    return carried


def answer(run, state, carried, queries):
    return [carried[side][row] for row, side in enumerate(queries)]
"""


def streaming(study):
    study.plan(STREAMS)
    study.write("draw.py", DRAW_STREAMS)
    study.write("subject.py", KEEPER)
    return study


@recipe
def streams(study):
    streaming(study).finish()


@recipe
def streams_awaiting_signoff(study):
    streaming(study).to_signoff()


# Obligations. No machine is slow enough to miss these latencies.

PUMP = """
troth: 1
kind: obligations
name: pump
obligations:
  reversal: {d: 400 ms, f: order, u: vibration, r: rolling, l: 5 s}
  instruction:
    {duration: episode, fidelity: mode, update: {event: command, authorised: true}, reset: job_close, latency: 5 s}
  trend:
    {duration: 20 s, fidelity: {slope: 0.0001}, update: {event: temperature, valid: true},
     reset: sensor_replaced, latency: 5 s}
events:
  vibration: {rate: 10 Hz, values: [up, down, flat]}
  command: {every: 30 s, values: [HOLD, RUN, STOP], fields: {authorised: [true, false]}}
  temperature: {every: 2 s, range: [40, 90], fields: {valid: [true, false]}}
mechanisms:
  reversal: {kind: buffer, window: 256}
streams: {longest: 20, repeats: 1}
"""
BRAID = "from troth.systems import Braid\n\nsystem = Braid\n"
UNRESETTING = """\
from troth.systems import Braid


class system(Braid):
    def observe(self, event):
        if event["event"] != "job_close":
            super().observe(event)
"""


def obliged(study, subject, **keys):
    study.plan(PUMP, **keys)
    study.write("subject.py", subject)
    return study.freeze()


@recipe
def obligations_met(study):
    obliged(study, BRAID).run(0)


@recipe
def obligations_violated(study):
    obliged(study, UNRESETTING).run(4)


@recipe
def obligations_awaiting_signoff(study):
    obliged(study, BRAID, signoff=True).run(WAITING)


# What the release says of each.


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
