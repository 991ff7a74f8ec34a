"""A crash at any moment loses nothing, accuses nobody, and resumes to the same verdict record."""

import errno
import itertools
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from forgery import lines_of, write_lines
from studies import Study, doubling_rows, troth_process
from watching import files_of, opened_by_runner, waiting

from troth.ledger.sources import Folder
from troth.ledger.writer import exclusive
from troth.study import audit

SMALL = {"seeds": [0], "conditions": {"treated": {"params": {"lr": 1}}}, "metrics": {"gain": "holdout.treated"}}
NEW_HOLDOUT = "".join(json.dumps(row) + "\n" for row in doubling_rows("n", range(301, 321)))
COMMANDS = {
    "freeze": Study.freeze,
    "amend": Study.amend,
    "first run": Study.run,
    "approve": Study.approve,
    "last run": Study.run,
}


@pytest.fixture(scope="module")
def journey(tmp_path_factory):
    """The study as it stands before each command, and at the end."""
    root = tmp_path_factory.mktemp("journey")
    study, stages = Study(root, **SMALL), {}
    for name, command in COMMANDS.items():
        if name == "amend":
            study.write("data/holdout.jsonl", NEW_HOLDOUT)
        stages[name] = study.copy(root / name)
        command(study).expect(5 if name == "first run" else 0)
    return stages | {"end": study}


def wrecks(before, command, root, monkeypatch):
    """What each write in turn leaves behind: if the process is killed there, and if the disk is full there."""
    real_fsync = os.fsync
    for turn in itertools.count():
        study, writes, killed = before.copy(root / f"full{turn}"), itertools.count(), []

        def fsync(descriptor, study=study, writes=writes, killed=killed, turn=turn):
            if next(writes) != turn:
                return real_fsync(descriptor)
            killed.append(study.copy(root / f"killed{turn}"))
            log = study.path / "ledger/log.jsonl"
            if log.exists() and os.path.samestat(os.fstat(descriptor), log.stat()):
                os.ftruncate(descriptor, log.stat().st_size - 200)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            result = command(study)
        if not killed:
            return
        assert "No space left" in result.expect(1).text
        yield from (killed[0], study)


def shape(study):
    """Equal for two wrecks that differ only in evidence files which no entry names."""
    files = files_of(study.path)
    log = files.get("ledger/log.jsonl", b"\n")
    return log.count(b"\n"), log.endswith(b"\n"), *(name for name in files if "ledger/evidence" not in name)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_or_a_full_disk_at_any_write_is_resumed(journey, tmp_path, monkeypatch, name):
    before, command, seen = journey[name], COMMANDS[name], set()
    signed = len(before.entries()) if name != "freeze" else 0
    for study in wrecks(before, command, tmp_path, monkeypatch):
        lines = [line for line in lines_of(study) if line.endswith(b"\n")] if "ledger/log.jsonl" in shape(study) else []
        if name == "approve" and len(lines) == signed and study.path.name.startswith("full"):
            assert opened_by_runner(study) == []
        if shape(study) in seen:
            continue
        seen.add(shape(study))
        # Until the PI's first signature there is no study, and until the amendment is signed, the edit is an edit.
        allowed = {"freeze": {2}, "amend": {3}}.get(name) if len(lines) == signed else None
        audited = study.audit()
        assert audited.code in (allowed or {1, 5, 6}) and "fault in Troth" not in audited.out, audited.out
        assert command(study).code in ({0, 5} if "run" in name else {0, 2})
        if name == "freeze":
            study.command("unseal", "--key", study.pi).expect(0)
            assert study.read("data/holdout.jsonl") == before.read("data/holdout.jsonl")
            study.audit().expect(5)
            continue
        study.finish().expect(0)
        assert lines_of(study)[: len(lines)] == lines
        assert (len(study.entries("cell")), study.read("data/holdout.jsonl")) == (2, NEW_HOLDOUT)
        assert study.read("report/verdict.json") == journey["end"].read("report/verdict.json")
        assert study.audit().expect(6).codes == {"amendment"}
    assert len(seen) >= 3


def test_a_real_write_that_fails_half_way_tears_the_line_and_is_repaired(journey, tmp_path):
    study = journey["last run"].copy(tmp_path / "study")
    room = (study.path / "ledger/log.jsonl").stat().st_size + 1500

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    troth_process("run", study.path, "--key", study.runner, preexec_fn=limit).expect(1)
    assert "torn_line" in study.audit().expect(1).codes
    study.run().expect(0)
    assert len(study.entries("repair")) == 1
    assert study.read("report/verdict.json") == journey["end"].read("report/verdict.json")


@pytest.mark.parametrize("tail", [b"{", b'{"payload":"eyJ0', b'{"payload":"eyJ0\0\0\0', b"\0" * 64])
def test_a_torn_last_line_is_a_crash(finished, tail):
    record = finished.read("report/verdict.json")
    write_lines(finished, [*lines_of(finished), tail])
    audited = finished.audit().expect(1)
    assert (audited.codes, audited.json["integrity"], audited.json["verdicts"]) == ({"torn_line"}, "ok", {})
    finished.run().expect(0)
    finished.audit().expect(0)
    assert finished.read("report/verdict.json") == record


def test_a_finish_that_is_torn_is_written_again(finished):
    write_lines(finished, [*lines_of(finished)[:-1], lines_of(finished)[-1][:-30]])
    (finished.path / "data/holdout.jsonl").unlink()
    assert finished.audit().expect(1).codes == {"torn_line"}
    finished.run().expect(0)
    finished.audit().expect(0)


@pytest.mark.parametrize("tail", [b"forged", b'{"payload":"eyJ0\n', b'{"payload":"a"}]}{"payload":"'])
def test_a_last_line_that_no_crash_could_leave_is_tampering(finished, tail):
    write_lines(finished, [*lines_of(finished), tail])
    finished.audit().expect(3)


def test_the_signs_of_a_crash_are_no_cover_for_an_edit(finished, study):
    write_lines(finished, [*lines_of(finished), b"{"])
    finished.edit("report/report.md", "ACCEPT", "TRIUMPH")
    finished.audit().expect(3)
    finished.write("ledger/report.writing", "")
    assert finished.audit().expect(1).json["verdicts"] == {}
    study.freeze().expect(0)
    study.write("ledger/data.sealing", "1")
    study.run().expect(1)
    study.edit("contract.yaml", "gain.low > 0", "gain.low > -1")
    study.audit().expect(3)


def test_a_second_writer_is_refused_and_a_reader_is_not(tmp_path):
    study = waiting(tmp_path, **SMALL)
    with exclusive(Folder(study.path)):
        assert troth_process("run", study.path, "--key", study.runner, "--json").expect(2).codes == {"busy"}
        assert study.approve().expect(2).codes == {"busy"}
        study.audit().expect(5)
    study.approve().expect(0)


def test_a_run_that_ends_during_an_audit_is_not_accused(journey, tmp_path, monkeypatch):
    study, real = journey["last run"].copy(tmp_path / "study"), audit.FrozenStudy

    def overtaken(source, key):
        frozen = real(source, key)
        study.run().expect(0)
        return frozen

    monkeypatch.setattr(audit, "FrozenStudy", overtaken)
    assert study.audit().expect(2).codes == {"busy"}


@pytest.mark.skipif(sys.platform != "linux", reason="finds the processes in /proc")
def test_random_kills_of_each_process_resume_to_the_same_record():
    script = Path(__file__).parents[2] / "scripts/kill_and_resume.py"
    done = subprocess.run([sys.executable, script, "--kills", "4"], capture_output=True, text=True, check=False)
    assert "All 4 kills resumed" in done.stdout, done.stderr
