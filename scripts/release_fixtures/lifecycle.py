"""Studies with no model, in which the treated condition learns to double a number."""

import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import yaml

from release_fixtures.study import AUDITOR, PI, RUNNER, WAITING, recipe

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
