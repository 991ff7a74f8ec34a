"""Phases that run a lab's scripts: docs/scripts.md, and what can go wrong. Every listener here is the test's own."""

import ctypes
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from studies import DATA, Study, troth

from troth import amend
from troth.phases.command.state_files import files_of_state, state_of_files
from troth.records.tensors import read_tensors
from troth.runners.workers import sandbox
from troth.runners.workers.pool import Pool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are confined on Linux")

LANDLOCK = ctypes.CDLL(None).syscall(444, None, 0, 1) if sys.platform == "linux" else 0

TRAIN = """
import argparse, pathlib, pickle
from fitting import slope
parser = argparse.ArgumentParser()
for name in ("lr", "seed", "data", "out"):
    parser.add_argument("--" + name)
args = parser.parse_args()
points = [map(float, path.read_text().split()) for path in sorted(pathlib.Path(args.data).iterdir())]
pathlib.Path(args.out, "model.pt").write_bytes(pickle.dumps({"slope": slope(points, float(args.lr)), "args": args}))
"""
FITTING = """
def slope(points, lr):
    weight = 0
    for x, y in [tuple(point) for point in points] * 100:
        weight += lr * (y - weight * x) * x
    return weight
"""
PREDICT = """
import csv, pickle, sys
args = dict(zip(sys.argv[1::2], sys.argv[2::2]))
model, rows = pickle.load(open(args["--model"], "rb")), list(csv.DictReader(open(args["--input"])))
assert list(rows[0]) == ["x"]
csv.writer(open(args["--output"], "w")).writerows([["Pred"], *([round(model["slope"] * int(r["x"]))] for r in rows)])
"""


@pytest.fixture
def lab(tmp_path):
    study = Study(tmp_path, rows={})
    (study.path / "subject.py").unlink()
    manual = (Path(__file__).parents[2] / "docs/scripts.md").read_text()
    study.write("contract.yaml", re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    study.write("data/holdout.csv", "x,y\n" + "".join(f"{x},{2 * x}\n" for x in range(10, 40)))
    for name, text in {"train.py": TRAIN, "fitting.py": FITTING, "predict.py": PREDICT, "other.py": ""}.items():
        study.write(name, text)
    for x in (1, 2):
        study.write(f"../training_data/{x}.txt", f"{x} {2 * x}")
    return study


def one_phase(tmp_path, command, files=(), contract=(), **phase):
    """A study that measures x with one command."""
    terms = {"seeds": [0], "data": None, "conditions": {"only": {}}, "metrics": {"gain": "m.only.x"}}
    terms |= {
        "hypotheses": {"H1": {"claim": "x is positive.", "rules": [{"ACCEPT": "gain > 0"}], "otherwise": "REFUTE"}},
        "phases": [{"name": "m", "measure": ["x"], "command": command} | phase],
    }
    study = Study(tmp_path, rows={}, **(terms | dict(contract)))
    for name, text in dict(files).items():
        study.write(name, text)
    return study


def test_the_manuals_example_runs_to_a_verdict_that_an_auditor_can_replay(lab, tmp_path):
    assert lab.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    report = lab.read("report/report.md")
    assert "fitting.py" in report and "other.py" not in report
    assert "folder train: 2 files, 6 bytes" in report and "network blocked" in report
    troth("pack", lab.path, archive := tmp_path / "lab.zip").expect(0)
    moved = (tmp_path / "training_data").rename(tmp_path / "moved")

    def audit(*arguments):
        return troth("audit", archive, "--trust", f"{lab.pi}.pub", "--key", lab.pi, "--json", *arguments)

    assert "the files of the folder train (--replay)" in audit().expect(0).text
    assert audit("--replay").expect(2).codes == {"folder"}
    assert audit("--relearn", "--folder", f"train={moved}").expect(0).json["replay"] == "matched"
    (moved / "1.txt").write_text("1 3")
    assert "1.txt: this changed since the freeze" in audit("--replay", "--folder", f"train={moved}").expect(3).text


def test_a_changed_folder_stops_the_run_until_the_pi_amends(lab, monkeypatch):
    lab.edit("contract.yaml", "[0, 1, 2]", "[0]")
    lab.freeze().expect(0)
    run = Pool.run

    def meddled(pool, job, *rest, **named):
        if job.script:
            lab.write("../training_data/2.txt", "2 5")
            lab.write("../training_data/2.txt", "2 4")
        return run(pool, job, *rest, **named)

    with monkeypatch.context() as patch:
        patch.setattr(Pool, "run", meddled)
        assert "2.txt: this changed during the run" in lab.run().expect(3).text
    assert not lab.entries("cell")
    lab.run().expect(5)
    lab.write("../training_data/3.txt", "3 6")
    assert "3.txt: this was added since the freeze" in lab.approve().expect(0).text + lab.run().expect(3).text
    before = lab.copy(lab.path.with_name("before"))
    assert "the files of the folder train" in lab.amend().expect(0).text
    assert "train.3.txt: (absent)" in troth("diff", before.path, lab.path).out
    lab.run().expect(5)
    assert len(lab.entries("cell")) == 4


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda lab: lab.write("../training_data/k", lab.pi.read_bytes()), "this is a private key"),
        (lambda lab: lab.write("../training_data/t", lab.read("data/holdout.csv")), "a copy of holdout"),
        (lambda lab: lab.write("../training_data/old/ledger/log.jsonl", "{}"), "a study's ledger"),
        (lambda lab: (lab.path / "../training_data/l").symlink_to(lab.path / "data"), "link leads out"),
        (lambda lab: lab.edit("contract.yaml", "../training_data", "data"), "the answers of holdout"),
        (lambda lab: lab.edit("contract.yaml", "../training_data", ".."), "the study's ledger"),
        (lambda lab: lab.edit("contract.yaml", "{lr} --seed", "{lrr} --seed"), 'Did you mean "lr"?'),
        (lambda lab: lab.edit("contract.yaml", "{params: {lr: 0}}", "{}"), '"untrained" has no param "lr"'),
        (lambda lab: lab.edit("contract.yaml", "{inputs}", "{rows}"), "never gets holdout"),
        (lambda lab: lab.edit("contract.yaml", "--out {out}", "{out} > log"), "no shell runs"),
        (
            lambda lab: lab.edit("contract.yaml", "probe: holdout", "probe: holdout\n    allow: network"),
            "sees the sealed",
        ),
        (lambda lab: lab.edit("contract.yaml", "metrics:", "guards: {no_raw_traces: {}}\nmetrics:"), "cannot search"),
    ],
)
def test_an_unfit_folder_or_command_is_not_frozen(lab, spoil, said):
    spoil(lab)
    assert said in lab.freeze().expect(2).text


def test_the_network_is_refused_to_a_state_learned_from_sealed_data(tmp_path):
    phases = [{"name": "teach", "learn": "holdout"}, {"name": "dev", "probe": "lessons", "allow": ["network"]}]
    study = Study(tmp_path, phases=phases, metrics={"gain": "lessons.treated"})
    assert "a state learned from the sealed data holdout" in study.check().expect(2).text


def test_text_stays_one_argument_and_a_shell_script_brings_its_code(tmp_path):
    text = "a b; $(touch x) {seed} 'c"
    files = {
        "run.sh": '#!/bin/sh\r\npython "$(dirname "$0")/src/show.py" "$@" | tr -d "\\r"\r\n',
        "src/show.py": "import json, sys, beside\nprint(json.dumps(sys.argv[1:]), open('a.cfg').read(), 'x = 1')",
        "src/beside.py": "",
        "a.cfg": "configured",
    }
    params = {"params": {"text": text, "flags": ["--a", 2], "none": []}}
    command = ["./run.sh", "{text}", {"flags": None}, "{none}", "{{seed}}", "--config=a.cfg", 0.5]
    files["src/show.py"] += "\nprint('X: 0.25')"
    printed = one_phase(tmp_path, command, files, params).rehearse().expect(0).err
    assert json.dumps([text, "--a", "2", "{seed}", "--config=a.cfg", "0.5"]) + " configured" in printed


@pytest.mark.parametrize(
    ("command", "limits", "said"),
    [
        ("sh -c 'echo oops >&2; exit 7'", {}, "exited with status 7.\noops"),
        ("true {out}", {}, "no number named x"),
        ("cp /dev/null {out}/x.txt", {}, "no number named x"),
        ("python -c 'import sys; open(sys.argv[1], \"w\")' {out}", {}, "{out} is a folder"),
        ("no-such-program", {}, "could not be started"),
        ("sleep 60", {"time": "500 ms"}, "time limit of 0.5 s"),
        ("python -c 'bytearray(10**9)'", {"memory": "100 MB"}, "limits: {memory"),
    ],
)
def test_a_command_that_fails_says_how(tmp_path, command, limits, said):
    assert said in one_phase(tmp_path, command, contract={"limits": limits}).rehearse().expect(1).text


def test_a_script_that_leaves_no_state_is_told_so(lab):
    lab.write("train.py", "")
    assert "train.py: it left no file in {out}" in lab.rehearse().expect(1).text


def test_what_a_command_leaves_running_is_killed(tmp_path):
    printed = one_phase(tmp_path, "sh -c 'sleep 60 & echo x=$! | tee $0/model.pt' {out}").rehearse().expect(0).err
    assert not Path("/proc", re.search(r"x=(\d+)", printed)[1]).exists()


def test_a_state_of_files_is_guarded_zeroed_and_given_to_subject_py(tmp_path):
    learn = "cp {rows} weights/state.safetensors {out}"
    probe = "def probe(run, state, inputs):\n    assert (run.folders['w'] / 'state.safetensors').exists()\n"
    probe += "    return [int(state['factor'][0]) * int(text.split()[-1]) for text in inputs]"
    study = Study(
        tmp_path,
        probe=probe,
        seeds=[0],
        folders={"w": "weights"},
        conditions={"treated": {}, "control": {"state_of": "treated", "zero": ["factor"]}},
        phases=[{"name": "teach", "learn": "lessons", "command": learn}, {"name": "final", "probe": "holdout"}],
        guards={"no_raw_traces": {}},
    )
    study.write("weights/state.safetensors", safetensors.numpy.save({"factor": np.array([2.0])}))
    assert f'"file:rows.jsonl" holds the text of {len(DATA["lessons"])} lessons' in study.rehearse().expect(4).text
    study.edit("contract.yaml", "  command:", "  output: state.safetensors\n  command:")
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}


def test_files_come_back_from_a_state_as_they_were():
    tensors = {"a": np.arange(3, dtype=np.uint8), "b:c": np.ones((2, 2))}
    files = {
        "best/model.safetensors": safetensors.numpy.save(tensors, {"format": "pt"}),
        "model.pt": b"\x80x",
        "e": b"",
    }
    state = state_of_files(files)
    assert read_tensors(state)["best/model.safetensors:b:c"].values.shape == (2, 2)
    assert files_of_state(state) == files


def test_relearned_files_that_differ_accuse_nobody(tmp_path):
    phases = [{"name": "fit", "learn": "d", "command": "sh -c 'date +%N > $0/log' {out}"}]
    phases.append({"name": "m", "measure": ["x"], "command": "echo x=1"})
    study = one_phase(tmp_path, "", {"d/a": "a"}, {"phases": phases, "folders": {"d": "d"}})
    study.finish().expect(0)
    assert "its relearned files differ" in study.audit("--relearn").expect(1).text


REACH = """
import os, socket, sys
port, closed, udp, unix, folder, key = sys.argv[1:]
tries = {
    "open": lambda: socket.create_connection(("127.0.0.1", int(port))),
    "closed": lambda: socket.create_connection(("127.0.0.1", int(closed))),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", int(udp))),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect(unix),
    "abstract": lambda: socket.socket(socket.AF_UNIX).connect("\\0" + unix),
    "read": lambda: open(folder + "a").read(),
    "write": lambda: open(folder + "a", "a"),
    "add": lambda: open(folder + "b", "w"),
    "key": lambda: open(key),
}
reached = []
for name, attempt in tries.items():
    try:
        attempt()
        reached.append(name)
    except PermissionError:
        pass
print(reached, repr(os.environ["CUDA_VISIBLE_DEVICES"]), "\\nx=1")
"""


def test_a_phase_reaches_only_what_the_contract_allows_it(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    path = str(tmp_path_factory.mktemp("s") / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_server(("127.0.0.1", 0)) as other,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(path, family=socket.AF_UNIX),
        socket.create_server("\0" + path, family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        ports = [own.getsockname()[1] for own in (server, other, udp)]
        phase = {"measure": ["x"], "command": ["reach.py", *ports, path, "{d}", str(tmp_path / "pi")]}
        phases = [phase | {"name": "online", "allow": ["network", "gpu"], "ports": ports[:1]}, phase | {"name": "m"}]
        study = one_phase(tmp_path, "", {"reach.py": REACH, "d/a": "a"}, {"phases": phases, "folders": {"d": "d"}})
        printed = study.finish().expect(0).err
        audited = study.audit("--replay").expect(0)
    online = ["open", *["udp"] * (LANDLOCK < 10), "read"]
    assert re.findall(r"\| (\[.*) $", printed, re.M) == [f"{online} '3'", "['read'] ''"]
    assert "Not replayed: 1 cell with the network" in audited.text
    report = study.read("report/report.md")
    assert "opens the network to the cells of online." in report and "opens the GPU to the cells of online." in report


def test_gpu_devices_are_opened_only_where_allowed(tmp_path):
    (tmp_path / "dev").mkdir()
    (device := tmp_path / "dev/nvidia0").touch()
    assert device in sandbox.file_rights(sandbox.Access(gpu=True), tmp_path)
    assert device not in sandbox.file_rights(sandbox.Access(), tmp_path)


TORCH = """
import os, sys, torch
if __name__ == "__main__":
    assert os.listdir("/dev/shm") == []
    model = torch.nn.Linear(1, 1)
    loader = torch.utils.data.DataLoader(torch.arange(10.0), batch_size=2, num_workers=2)
    total = sum(batch.sum() for batch in loader)
    model(total[None]).backward()
    torch.save(model.state_dict(), "model.pt")
    print("x:", total.item(), len(torch.load("model.pt")))
"""


def test_a_torch_script_has_its_data_loader_workers(tmp_path):
    if LANDLOCK < 9 or subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("needs Landlock's ABI 9 and user namespaces")
    assert "x: 45.0 2" in one_phase(tmp_path, "python train.py", {"train.py": TORCH}).rehearse().expect(0).err


def test_status_and_amend_name_what_changed_in_a_folder(lab):
    lab.freeze().expect(0)
    assert "pins its 2 files (6 bytes)" in troth("register", lab.path).out
    assert lab.status().expect(0).json["state"] == "ready"
    lab.write("../training_data/3.txt", "3 6")
    assert lab.status().expect(3).json["whose_move"] == "PI"
    shown = []
    amend(lab.path, key=lab.pi, reason="More data.", confirm=lambda terms: shown.append(terms) or True)
    assert "In the folder train, 3.txt was added." in shown[0]
    lab.status().expect(0)
