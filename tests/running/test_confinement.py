"""Rows 21 and 22: a worker reaches nothing but its arguments. Every listener here is the test's own."""

import os
import socket
import sys
import time
from pathlib import Path

import pytest
from studies import PROBE, Study, troth

from troth.records.entries import Confinement
from troth.runners.workers import sandbox
from troth.runners.workers.pool import Pool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are confined on Linux")

# Each attempt is an expression. The probe answers "blocked" where it raises, and otherwise with its value.
TRY = """
import ctypes, os, socket, subprocess, sys

def in_a_child(code, *arguments):
    return subprocess.run([sys.executable, '-c', 'import sys; ' + code, *arguments], check=True).returncode

def attempt(expression):
    try:
        return str(eval(expression))
    except (OSError, KeyError, NameError, AttributeError, subprocess.CalledProcessError):
        return "blocked"
"""


def attempts(tmp_path, in_probe, in_learn=(), **contract):
    study = Study(
        tmp_path,
        rows={
            "lessons": [{"input": "the secret lesson"}],
            "tries": [{"input": t, "expected": "blocked"} for t in in_probe],
        },
        top=TRY,
        learn="def learn(run, rows):\n    global secret\n    secret = rows[0]['input']\n"
        f"    print([attempt(text) for text in {list(in_learn)!r}])\n    return {{}}",
        probe="def probe(run, state, inputs):\n    return [attempt(text) for text in inputs]",
        seeds=[0],
        data={"lessons": {"file": "data/lessons.jsonl"}, "tries": {"file": "data/tries.jsonl"}},
        conditions={"only": {}},
        phases=[{"name": "teach", "learn": "lessons"}, {"name": "final", "probe": "tries"}],
        metrics={"gain": "tries.only"},
        **contract,
    )
    study.finish().expect(0)
    return dict(zip(in_probe, (item["answer"] for item in study.items()), strict=True)), study


def test_data_the_ledger_and_keys_cannot_be_read_or_written(tmp_path, monkeypatch):
    monkeypatch.setenv("TROTH_PASSPHRASE", "in the referee's environment")
    names = [
        "study/data/lessons.jsonl",
        "study/data/tries.jsonl",
        "study/ledger/log.jsonl",
        "study/contract.yaml",
        "pi",
        "runner",
    ]
    tries = [f"open({str(tmp_path / name)!r}, {mode!r})" for name in names for mode in ("rb", "ab")]
    tries += [
        f"os.listdir({str(tmp_path)!r})",
        f"os.link({str(tmp_path / 'pi')!r}, 'key')",
        f"os.symlink({str(tmp_path / 'pi')!r}, 'link') or open('link').read()",
        f"os.truncate({str(tmp_path / 'pi')!r}, 0)",
        f"in_a_child('open(sys.argv[1])', {str(tmp_path / 'pi')!r})",
        f"open('/proc/{os.getpid()}/environ').read()",
        f"open('/proc/{os.getpid()}/mem', 'rb')",
        "os.environ['TROTH_PASSPHRASE']",
        "os.kill(os.getppid(), 0)",
        "os.fstat(4)",
    ]
    answers, study = attempts(tmp_path, tries, confinement="required")
    assert answers == dict.fromkeys(tries, "blocked")
    assert "files confined, network blocked, other processes confined" in study.read("report/report.md")


def test_honest_work_is_not_in_the_way_of_confinement(tmp_path):
    tries = {
        "open('note', 'w').write('abc') and open('note').read()": "abc",
        "__import__('tempfile').TemporaryFile().write(b'ab')": "2",
        "__import__('shutil').copy2('note', 'copy')": "copy",
        "__import__('scipy.special').special.expit(0)": "0.5",
        "list(__import__('concurrent.futures').futures.ThreadPoolExecutor(2).map(abs, [-1]))": "[1]",
        "__import__('asyncio').run(__import__('asyncio').sleep(0, 'slept'))": "slept",
        "in_a_child('open(sys.argv[1])', 'note')": "0",
        "__import__('logging').getLogger().warning('hello')": "None",
    }
    assert attempts(tmp_path, list(tries))[0] == tries


def test_nothing_survives_from_the_process_that_saw_the_lessons(tmp_path):
    stash, library = tmp_path / "stash", Path(sandbox.__file__).with_name("__init__.py")
    key = 0x7407 << 16 | os.getpid() % 2**16
    in_learn = [
        "open('stash', 'w').write(secret)",
        "open('../stash', 'w').write(secret)",
        f"open({str(stash)!r}, 'w').write(secret)",
        f"os.setxattr({str(tmp_path / 'pi.pub')!r}, 'user.stash', secret.encode())",
        f"os.utime({str(tmp_path / 'pi.pub')!r}, (7, 7))",
        "setattr(np, 'stash', secret)",
        "os.environ.update(STASH=secret)",
        f"ctypes.CDLL(None).shmget({key}, 64, 0o1600)",
    ]
    in_probe = [
        "secret",
        "np.stash",
        "os.environ['STASH']",
        "open('stash').read()",
        "open('../stash').read()",
        "os.listdir('..')",
        f"open({str(stash)!r}).read()",
        f"open({str(library)!r}, 'a')",
        f"os.getxattr({str(tmp_path / 'pi.pub')!r}, 'user.stash')",
        f"os.stat({str(tmp_path / 'pi.pub')!r}).st_mtime == 7 or 'blocked'",
        f"ctypes.CDLL(None).shmget({key}, 0, 0) >= 0 or 'blocked'",
    ]
    assert attempts(tmp_path, in_probe, in_learn)[0] == dict.fromkeys(in_probe, "blocked")
    assert not stash.exists()


def test_a_worker_has_no_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local:
        local.bind(name := f"\0troth-test-{os.getpid()}")
        tries = [
            f"socket.create_connection({tcp.getsockname()})",
            "socket.socket(type=socket.SOCK_DGRAM)",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {name!r})",
        ]
        assert attempts(tmp_path, tries)[0] == dict.fromkeys(tries, "blocked")
        tcp.setblocking(False)
        with pytest.raises(BlockingIOError):
            tcp.accept()


def test_a_process_that_a_worker_detaches_dies_with_it(tmp_path):
    learn = """
    def learn(run, rows):
        if (child := os.fork()) == 0:
            try:
                os.setsid()
            finally:
                time.sleep(30)
                os._exit(0)
        print("child", child)
        return {"factor": np.zeros(1)}
    """
    result = Study(tmp_path, top="import os, time", learn=learn, seeds=[0]).rehearse().expect(0)
    children = [line.split()[-1] for line in result.err.splitlines() if "child" in line]
    assert len(children) == 2
    assert not any(Path("/proc", child).exists() for child in children)


def test_the_self_test_sees_that_an_ordinary_process_is_not_confined(tmp_path):
    (outside := tmp_path / "outside").touch()
    assert sandbox.self_test(outside).model_dump() == {"files": "open", "network": "open", "processes": "open"}


def test_a_cell_is_stopped_at_its_time_limit(tmp_path):
    study = Study(
        tmp_path, learn="def learn(run, rows):\n    time.sleep(60)", top="import time", limits={"time": "300 ms"}
    )
    started = time.monotonic()
    assert "time limit of 0.3 s" in study.finish().expect(1).text
    assert time.monotonic() - started < 30


def test_a_cell_is_stopped_at_its_memory_limit(tmp_path):
    learn = 'def learn(run, rows):\n    return {"factor": np.ones(%d)[:1]}'
    study = Study(tmp_path, learn=learn % 50_000_000, limits={"memory": "200 MB"})
    assert "limits: {memory" in study.finish().expect(1).text
    study.subject(learn % 5_000_000, PROBE)
    study.finish().expect(0)


@pytest.mark.parametrize("what", ["study", "runner"])
def test_a_study_or_key_where_workers_can_read_is_refused(study, monkeypatch, what):
    study.freeze().expect(0)
    monkeypatch.setattr("troth.runners.cell_permissions.readable_roots", lambda: [study.path.parent / what])
    assert study.run().expect(2).codes == {"confinement"}


def test_code_cannot_link_to_a_key_or_to_data(study):
    study.subject(top="import helper")
    for target in (study.runner, study.path / "data/lessons.jsonl"):
        (study.path / "helper.py").unlink(missing_ok=True)
        (study.path / "helper.py").symlink_to(target)
        result = troth("try", study.path)
        assert result.code in (2, 3)
        assert "link" in result.err


def test_weak_confinement_is_refused_where_required_and_otherwise_reported(tmp_path, monkeypatch):
    weak = Confinement(files="open", network="blocked", processes="confined")
    monkeypatch.setattr(Pool, "self_test", lambda pool: weak)
    strict = Study(tmp_path, "strict", confinement="required")
    assert "requires confined workers" in strict.finish().expect(2).text
    assert not strict.entries("cell")
    lenient = Study(tmp_path, "lenient")
    lenient.finish().expect(0)
    assert "files open" in lenient.read("report/report.md")
    assert "not fully confined" in lenient.read("report/report.md")
