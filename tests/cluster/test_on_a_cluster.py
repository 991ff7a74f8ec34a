"""`troth run --cluster`, against a scheduler and workers that the tests start."""

import importlib.util
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import dask.config
import psutil
import pytest
from cluster_kit import HERE, Loopback, until
from distributed import Security
from forgery import Forger
from studies import LEARN, PROBE, TROTH, Study
from watching import FINAL, SEALED_TEXTS, TEACH

import troth
from troth.runners.executors.dask import executor as dispatch
from troth.runners.executors.dask import link
from troth.runners.executors.dask.messages import CellRequest, Delivery

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a cluster's workers must be confined")

SMALL = {"seeds": [0], "phases": [TEACH, FINAL]}


def slow(seconds):
    return LEARN.replace("    ratios", f"    import time; time.sleep({seconds})\n    ratios")


@pytest.fixture(scope="module")
def _pair(tmp_path_factory):
    with Loopback(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.launch("one")
        cluster.launch("two", threads=2)
        cluster.worker("one"), cluster.worker("two")
        yield cluster


@pytest.fixture
def pair(_pair, monkeypatch):
    """No cell starts until each worker has been admitted or refused, so that it is known who gets some."""
    start = dispatch.DaskExecutor.start

    def with_everyone(self):
        start(self)
        while self._joining:
            self._wait()
        return start(self)

    monkeypatch.setattr(dispatch.DaskExecutor, "start", with_everyone)
    yield _pair
    _pair.require_clean()


@pytest.fixture
def single(pair, monkeypatch):
    """Only the worker with two threads is used, which spares the other's start."""
    workers = link.Link.workers
    monkeypatch.setattr(link.Link, "workers", lambda own: {at: n for at, n in workers(own).items() if n == 2})
    return pair


@pytest.fixture
def sent(monkeypatch):
    messages, send = [], link.WorkerConnection.send

    def noted(seat, message, **options):
        messages.append((seat.worker, message))
        return send(seat, message, **options)

    monkeypatch.setattr(link.WorkerConnection, "send", noted)
    return messages


@contextmanager
def altered(cluster, target, change, names=("one", "two")):
    """Replace a name in the workers by `change`, an expression in which `old` is what it was."""
    owner, _, name = target.rpartition(".")
    workers = [cluster.worker(name) for name in names]
    find = f"import pkgutil; owner = pkgutil.resolve_name({owner!r})\n"
    swap = f"old = owner.as_it_was = owner.{name}; owner.{name} = {change}"
    cluster.client.run(lambda: exec(find + swap, {}), workers=workers)
    try:
        yield
    finally:
        cluster.client.run(lambda: exec(f"{find}owner.{name} = owner.as_it_was", {}), workers=workers)


def confined_but(what, cluster, names=("one", "two")):
    change = f"lambda pool: old(pool).model_copy(update={{'{what}': 'open'}})"
    return altered(cluster, "troth.runners.workers.pool.Pool.self_test", change, names)


def frozen(root, **options):
    study = Study(root, **(SMALL | options))
    study.freeze().expect(0)
    return study


def run_on(cluster, study):
    return study.run("--cluster", cluster.address)


def require_same(cluster, study):
    study.freeze().expect(0)
    local = study.copy(study.path.with_name("local"))
    local.run("--jobs", 1).expect(0)
    run_on(cluster, study).expect(0)
    require_same_verdicts(study, local)
    assert evidence(study) == evidence(local)


def require_same_verdicts(study, local):
    """The contract does not accept a cluster, and that is the one difference."""
    assert [found["code"] for found in study.record["deviations"]] == ["cluster"]
    assert study.record | {"compliance": "clean", "deviations": []} == local.record


def evidence(study):
    return sorted(entry["body"]["evidence"] for entry in study.entries("cell"))


def test_the_record_is_the_local_one_and_data_is_sent_once_when_it_is_open(pair, sent, finished, tmp_path):
    study = Study(tmp_path, guards=finished.contract["guards"])
    study.freeze().expect(0)
    run_on(pair, study).expect(5)
    assert not any(text in pickle.dumps(sent) for text in SEALED_TEXTS)
    study.approve().expect(0)
    sent.clear()
    done = run_on(pair, study).expect(0)
    require_same_verdicts(study, finished)
    holders = [(worker, own.name) for worker, own in sent if SEALED_TEXTS[0] in pickle.dumps(own)]
    assert sorted(holders) == sorted((pair.worker(name), "holdout") for name in ("one", "two"))
    assert study.runner.read_bytes().splitlines()[2] not in pickle.dumps(sent)
    assert "[6/6] final/" in done.err and "score" not in done.err and "has no TLS" in done.err
    study.audit().expect(6)
    assert "On a cluster, 12 cells" in study.read("report/report.md")
    assert "That the cluster was honest" in study.read("report/report.md")
    assert "cluster" not in finished.read("report/report.md")


def test_cells_that_die_with_their_workers_run_again_and_are_on_record_once(pair, tmp_path, monkeypatch):
    """One worker is killed. Another's nursery and cell get the signal that ends a Slurm job, before the worker does."""
    pair.launch("doomed")
    study = frozen(tmp_path, seeds=[0, 1], learn=slow(0.4))
    local = study.copy(tmp_path / "local")
    local.run("--jobs", 4).expect(0)
    victims, send = {pair.worker(name): name for name in ("doomed", "one")}, link.WorkerConnection.send

    def end_midway(name):
        worker = psutil.Process(pair.processes[name].pid)
        family = until(lambda: len(own := worker.children(recursive=True)) > 1 and own)
        for member in [worker] if name == "doomed" else family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL if name == "doomed" else signal.SIGTERM)

    def sending(seat, message, **options):
        if isinstance(message, CellRequest) and (name := victims.pop(seat.worker, None)):
            threading.Thread(target=end_midway, args=[name]).start()
        return send(seat, message, **options)

    monkeypatch.setattr(link.WorkerConnection, "send", sending)
    assert run_on(pair, study).expect(0).err.count("will run again") == 2
    require_same_verdicts(study, local)
    assert evidence(study) == evidence(local) and not study.entries("crash")
    study.audit().expect(6)


def test_workers_generate_from_several_threads_and_the_run_loads_no_model(single, tiny_model, tmp_path, monkeypatch):
    study = Study.on_model(tmp_path, shutil.copytree(tiny_model, tmp_path / "model"), seeds=[0, 1])
    require_same(single, study)
    monkeypatch.setattr("troth.runners.referee.Referee", None)
    again = Study.on_model(tmp_path / "again", tmp_path / "model")
    again.freeze().expect(0)
    (tmp_path / "model/config.json").write_text("{}")
    assert f"{single.worker('two')}, {tmp_path}/model: config.json has changed" in run_on(single, again).expect(3).text


def test_a_stream_gives_the_local_record(single, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "streams")
    require_same(single, importlib.import_module("streams_kit").stream_study(tmp_path))


def measuring(root, name="study"):
    phases = [{"name": "m", "measure": ["x"], "command": "cp numbers/x.json {out}", "output": "x.json"}]
    terms = {"data": None, "seeds": [0], "phases": phases, "metrics": {"gain": "m.treated.x"}}
    terms["hypotheses"] = {"H1": {"claim": "x is large.", "rules": [{"ACCEPT": "gain > 1"}], "otherwise": "REFUTE"}}
    study = Study(root, name, rows={}, folders={"numbers": "numbers"}, **terms)
    study.write("numbers/x.json", '{"x": 3}')
    return study


def test_a_command_reads_a_pinned_folder_and_a_changed_one_is_refused(single, tmp_path):
    require_same(single, measuring(tmp_path))
    other = measuring(tmp_path, "other")
    other.freeze().expect(0)
    other.write("numbers/x.json", '{"x": 4}')
    assert "x.json: this changed since the freeze" in run_on(single, other).expect(3).text


def test_a_subject_cannot_reach_the_scheduler_and_its_crash_reads_as_a_local_one(single, tmp_path):
    calling = f"    import socket; socket.create_connection(({HERE!r}, {single.cluster.scheduler.port}))\n    return ["
    phases = [TEACH, FINAL | {"conditions": ["treated"]}]
    terms = {"phases": phases, "metrics": {"gain": "holdout.treated"}}
    study = frozen(tmp_path, probe=PROBE.replace("    return [", calling), **terms)
    local = study.copy(tmp_path / "local")
    crashed = run_on(single, study).expect(1)
    assert "PermissionError" in crashed.text and crashed.text == local.run().expect(1).text
    assert study.entries("crash")[0]["body"]["message"] == local.entries("crash")[0]["body"]["message"]


def test_a_violation_stops_the_run_and_the_cells_beside_it(single, tmp_path):
    learn = "def learn(run, rows):\n    import time; time.sleep(600 * run.params['lr'])\n    return {'x': np.ones(9)}"
    study = frozen(tmp_path, learn=learn, guards={"state_budget": {"parameters": 2}})
    assert "state_budget" in run_on(single, study).expect(4).codes
    assert len(study.entries("cell")) == 1 and not study.entries("opening")


def test_a_killed_run_leaves_nothing_on_the_workers_and_resumes(pair, tmp_path):
    study = frozen(tmp_path, probe=PROBE.replace("    return [", "    import time; time.sleep(0.2)\n    return ["))
    command = [*TROTH, "run", study.path, "--key", study.runner, "--cluster", pair.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Opened"))
        process.kill()
    pair.require_clean()
    assert troth.run(study.path, key=study.runner, cluster=pair.client).exit_code == 0
    assert len(study.entries("cell")) == 4 and pair.client.status == "running"


def test_a_worker_of_another_build_is_sent_no_data(pair, sent, tmp_path):
    study, build = frozen(tmp_path), "troth.runners.executors.dask.remote_executor._LOADED_BUILD"
    with altered(pair, build, "'other'"):
        assert "another build of Troth" in run_on(pair, study).expect(2).text
    assert not study.entries("start")
    with altered(pair, build, "'other'", ["one"]):
        assert f"Refused the worker {pair.worker('one')}" in run_on(pair, study).expect(0).err
    assert {worker for worker, own in sent if isinstance(own, Delivery | CellRequest)} == {pair.worker("two")}


def test_each_worker_s_confinement_is_tested_and_the_weakest_is_reported(pair, tmp_path):
    study, strict = frozen(tmp_path), frozen(tmp_path / "strict", confinement="required")
    with confined_but("network", pair):
        assert "could reach the cluster" in run_on(pair, study).expect(2).text
    with confined_but("processes", pair, ["one"]):
        run_on(pair, study).expect(0)
        assert "the contract requires confined workers" in run_on(pair, strict).expect(0).err
    assert "not fully confined" in study.read("report/report.md")
    assert "not fully confined" not in strict.read("report/report.md")
    forger = Forger(strict)
    forger.bodies("cell")[0]["machine"]["confinement"]["processes"] = "open"
    forger.sign_report()
    assert "without the confinement" in strict.audit().expect(3).text


@pytest.mark.parametrize(("rounding", "exit_code"), [("one", 0), ("two", 3)])
def test_other_hardware_excuses_only_the_cells_that_ran_on_it(pair, tmp_path, rounding, exit_code):
    study = measuring(tmp_path)
    study.write("contract.yaml", study.read("contract.yaml") + "accept: [cluster]\n")
    study.freeze().expect(0)
    last_digits = "lambda *given: {'x': [old(*given)['x'][0] + 1e-4]}"
    with (
        altered(pair, "troth.runners.machine._processor", "lambda: 'another processor'", ["one"]),
        altered(pair, "troth.phases.measure.run.declared_columns", last_digits, [rounding]),
    ):
        run_on(pair, study).expect(0)
    assert study.read("report/report.md").count("On a cluster, 1 cell") == 2
    study.audit("--replay").expect(exit_code)


@pytest.mark.parametrize(
    ("target", "change", "kept"),
    [
        ("runners.referee.Referee.score", "lambda *given: [1.0] * len(old(*given))", 2),
        ("runners.referee.Referee.score", "lambda *given: old(*given)[1:]", 2),
        ("phases.learn.run.stored_name", "lambda *_: '0' * 64 + '.safetensors'", 0),
    ],
)
def test_a_result_that_an_audit_would_fail_is_not_signed(single, tmp_path, target, change, kept):
    study = frozen(tmp_path)
    with altered(single, f"troth.{target}", change):
        failed = study.run("--cluster", single.address, "--jobs", 1).expect(1)
    assert "failed its check" in failed.text and "score" not in failed.text
    assert len(study.entries("cell")) == kept


def test_a_cell_that_loses_each_worker_is_not_tried_for_ever(single, tmp_path):
    study = frozen(tmp_path)
    with altered(
        single,
        "troth.runners.executors.dask.remote_executor.RemoteExecutor.run",
        "lambda *_: (old.__globals__['RemoteReply'](), None)",
    ):
        failed = study.run("--cluster", single.address, "--jobs", 1).expect(1)
    assert "3 workers were lost as they ran teach/control/seed 0" in failed.text


def test_a_registered_fallback_carries_on_after_a_crash(single, tmp_path):
    learn = LEARN.replace("    ratios", "    assert run.seed == 0\n    ratios")
    study = frozen(tmp_path, seeds=[0, 1], learn=learn, fallback={"seeds": [0], "if_crash": True})
    assert run_on(single, study).expect(0).json["compliance"] == "deviated"


def test_an_import_phase_runs_here(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "imports")
    study = importlib.import_module("imports_kit").importing(tmp_path)
    study.freeze().expect(0)
    assert "runs here and not on the cluster" in study.run("--cluster", "").err


def test_cells_with_the_network_are_refused(pair, tmp_path):
    study = frozen(tmp_path, phases=[TEACH | {"allow": ["network"]}, FINAL])
    assert "the phase teach has the network" in run_on(pair, study).expect(2).text


def test_tls_is_taken_from_dask_s_settings_and_a_worker_may_join_late(tmp_path):
    made, settings = Security.temporary(), {"ca-file": tmp_path / "ca.pem"}
    (tmp_path / "ca.pem").write_text(made.tls_ca_file)
    (tmp_path / "key.pem").write_text(made.tls_worker_key)
    for role in ("client", "worker"):
        settings |= {f"{role}.cert": tmp_path / "ca.pem", f"{role}.key": tmp_path / "key.pem"}
    settings = {f"distributed.comm.tls.{name}": str(path) for name, path in settings.items()}
    variables = {f"DASK_{name.replace('.', '__').replace('-', '_').upper()}": path for name, path in settings.items()}
    reading = (
        f"    try: open({str(tmp_path / 'key.pem')!r})\n    except PermissionError: pass\n    else: 1 / 0\n    ratios"
    )
    study = frozen(tmp_path, learn=LEARN.replace("    ratios", reading))
    with Loopback(tmp_path, security=made, protocol="tls") as cluster:
        assert "no dask scheduler could be reached" in run_on(cluster, study).expect(2).text
        with dask.config.set(settings | {"distributed.scheduler.no-workers-timeout": "0.1s"}):
            assert "had no workers for 0.1 s" in run_on(cluster, study).expect(1).text
        cluster.launch("late", env=os.environ | variables)
        with dask.config.set(settings):
            done = run_on(cluster, study).expect(0)
    assert "Waiting for one" in done.err and "has no TLS" not in done.err


def test_a_scheduler_that_stops_midway_is_said_plainly_and_the_run_resumes(tmp_path):
    study = frozen(tmp_path, learn=slow(2))
    with Loopback(tmp_path) as cluster:
        cluster.launch("one")
        command = [*TROTH, "run", study.path, "--key", study.runner, "--cluster", cluster.address]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
            until(lambda: study.entries("cell"))
            cluster.client.close()
            cluster.cluster.close()
            printed, _ = run.communicate(timeout=90)
    assert run.returncode == 1 and "no longer answers" in printed and "Traceback" not in printed
    study.run().expect(0)


def test_no_scheduler_and_no_dask_are_said_plainly(tmp_path, monkeypatch):
    study = frozen(tmp_path)
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind((HERE, 0))
        assert "no dask scheduler" in study.run("--cluster", f"{HERE}:{deaf.getsockname()[1]}").expect(2).text
    assert "give the scheduler's address" in study.run("--cluster", "").expect(2).text
    for name in [name for name in sys.modules if name.startswith("troth.runners.executors.dask")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "its extra `cluster`" in study.run("--cluster", "").expect(2).text
    assert len(study.entries()) == 1
