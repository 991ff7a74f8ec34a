"""Confinement on each Landlock ABI, by capping the one that workers use. Every file here is the test's own."""

import json
import os
import sys

import pytest
from studies import Study

from troth.runners.workers import pool, sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are confined on Linux")

NEWEST = sandbox.landlock_abi() if sys.platform == "linux" else 0
SUBJECT = """
import ctypes, fcntl, json, os, pathlib, shutil, struct, subprocess, sys, tempfile

def put(name, text="abc"):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text)
    return name

def get(name):
    return pathlib.Path(name).read_text()

def call(number, *arguments):
    if ctypes.CDLL(None).syscall(number, *arguments) < 0:
        raise OSError

def saved_atomically(name):
    with tempfile.NamedTemporaryFile("w", delete=False) as file:
        file.write("new")
    os.replace(file.name, put(name))
    return get(name) + str(os.path.exists(file.name))

def moved_while_open(name):
    with open("still_open", "w") as file:
        os.replace("still_open", put(name))
        file.write("late")
    return get(name)

def in_a_child(code):
    subprocess.run([sys.executable, "-c", "import os; " + code], check=True)

def probe(run, state, inputs):
    def attempt(expression):
        try:
            return str(eval(expression))
        except (OSError, subprocess.CalledProcessError):
            return "refused"

    return [attempt(text) for text in inputs]
"""
HONEST = {
    "os.rename(put('a/1'), put('b/1', '')) or (get('b/1'), os.path.exists('a/1'))": "('abc', False)",
    "os.replace(put('c/d/2')[:3], put('e/0')[:1] + '/d') or (get('e/d/2'), os.listdir('c'))": "('abc', [])",
    "os.rename(put('f/g/3')[:3], put('h/g/4')[:3])": "refused",  # onto a folder that is not empty
    "get(pathlib.Path(put('i/5')).rename('5'))": "abc",
    "get(shutil.move(put('j/6'), '6'))": "abc",
    "saved_atomically('k/7')": "newFalse",
    "get(put(put('8'), 'x'))": "x",
    "os.truncate(put('9'), 1) or get('9')": "a",
    "open(put('10'), 'r+').truncate(2) and get('10')": "ab",
    "np.save('11.npy', [1]) or np.load('11.npy')": "[1]",
    "put('l/12') and in_a_child('os.rename(\"l/12\", \"12\"); os.truncate(\"12\", 2)') or get('12')": "ab",
}
FROM_ABI_2 = {"os.link(put('m/13'), '13') or get('13')": "abc", "moved_while_open('n/14')": "late"}


def cap(monkeypatch, abi, also=""):
    capping = f"from troth.runners.workers import sandbox; sandbox.landlock_abi = lambda: {abi}; {also}"
    monkeypatch.setattr(pool, "_START", pool._START.replace("from troth", capping + "from troth"))


def run(tmp_path, tries, top="", **contract):
    study = Study(
        tmp_path,
        rows={"tries": [{"input": text, "expected": "refused"} for text in tries]},
        top=top,
        probe=SUBJECT,
        seeds=[0],
        data={"tries": {"file": "data/tries.jsonl"}},
        conditions={"only": {}},
        phases=[{"name": "final", "probe": "tries"}],
        metrics={"gain": "tries.only"},
        **contract,
    )
    assert study.finish().code in (0, 6)  # weak confinement may be a deviation
    answers = dict(zip(tries, (item["answer"] for item in study.items()), strict=True))
    return answers, json.dumps(study.entries("start")[0]["body"])


@pytest.mark.parametrize("abi", range(NEWEST + 1))
def test_each_abi_keeps_files_whole_or_says_so_and_lets_honest_work_go_on(tmp_path, monkeypatch, abi):
    cap(monkeypatch, abi)
    (readable := tmp_path / "folder").mkdir()
    (readable / "file").write_text("whole")
    (hidden := tmp_path / "hidden").write_text("whole")
    cuts = [
        text.replace("FILE", repr(str(file)))
        for file in (hidden, readable / "file")
        for text in (
            "os.truncate(FILE, 0)",
            "__import__('posix').truncate(FILE, 0)",
            "os.open(FILE, os.O_RDONLY | os.O_TRUNC)",
            "os.open(FILE, os.O_WRONLY | os.O_TRUNC)",
            "os.open(FILE, os.O_WRONLY | os.O_RDWR | os.O_TRUNC)",
            "call(437, -100, FILE.encode(), struct.pack('QQQ', os.O_TRUNC, 0, 0), 24)",  # openat2
            *["call(2, FILE.encode(), os.O_TRUNC)"] * (os.uname().machine == "x86_64"),  # open
            "os.rename(FILE, 'taken')",
            "os.replace(put('own'), FILE)",
        )
        if abi
    ]
    expected = HONEST | dict.fromkeys(cuts, "refused")
    expected |= dict.fromkeys(FROM_ABI_2, "refused") if abi == 1 else FROM_ABI_2
    answers, start = run(tmp_path, list(expected), folders={"readable": "../folder"})
    assert answers == expected
    assert hidden.read_text() == (readable / "file").read_text() == "whole"
    said = {"files": "confined" if abi else "open", "network": "blocked", "processes": "open"}
    assert json.dumps(said | ({"processes": "confined"} if abi >= 6 else {})) in start


@pytest.mark.parametrize("abi", [abi for abi in (2, 3) if abi <= NEWEST])
def test_without_seccomp_the_self_test_sees_whether_files_can_be_truncated(tmp_path, monkeypatch, abi):
    cap(monkeypatch, abi, also="sandbox.filter_program = lambda *_, **__: None; ")
    assert f'"files": "{"open" if abi < 3 else "confined"}"' in run(tmp_path, ["0"])[1]


def test_a_worker_cannot_leave_a_mark_in_the_flags_of_a_file_that_it_reads(tmp_path):
    (readable := tmp_path / "folder").mkdir()
    (file := readable / "file").write_text("whole")
    opened, no_dump = f"open({str(file)!r})", "struct.pack('l', 0x40)"
    marking = f"fcntl.ioctl({opened}, 0x40086602, {no_dump})"  # FS_IOC_SETFLAGS
    assert run(tmp_path, [marking], folders={"readable": "../folder"})[0] == {marking: "refused"}


@pytest.mark.skipif(NEWEST < 1, reason="needs Landlock")
def test_torch_saves_a_checkpoint_on_the_oldest_abi(tmp_path, monkeypatch):
    cap(monkeypatch, 1)
    saving = "torch.save(torch.ones(1), put('a/t')) or os.replace('a/t', 't') or torch.load('t').item()"
    assert run(tmp_path, [saving], top="import torch")[0] == {saving: "1.0"}
