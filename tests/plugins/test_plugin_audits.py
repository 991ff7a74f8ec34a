"""A record never makes Troth import a plug-in. An auditor may choose to."""

import json
import os
import subprocess
import sys

import pytest
from forgery import Forger
from plugins_kit import TOY, accuses_nobody

RUN_COMMANDS = """
import json, sys
from troth.cli.app import invoke
print("\\n", json.dumps([invoke(arguments) for arguments in json.loads(sys.argv[1])]))
"""


def exits_in_a_new_process(commands, mark):
    arguments = [sys.executable, "-c", RUN_COMMANDS, json.dumps(commands, default=str)]
    environment = os.environ | {"TROTH_TOY_MARK": str(mark)}
    done = subprocess.run(arguments, capture_output=True, text=True, check=True, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


def test_no_command_that_reads_a_record_imports_the_plugin(done, tmp_path):
    mark, packed, audit = tmp_path / "mark", tmp_path / "study.zip", ["audit", "--trust", f"{done.pi}.pub"]
    commands = [
        ([*audit, done.path], 0),
        *(([name, done.path], 0) for name in ("status", "items", "register")),
        (["verify", done.path, "--trust", f"{done.pi}.pub"], 0),
        (["pack", done.path, packed], 0),
        (["diff", done.path, packed], 0),
        ([*audit, packed, "--key", done.pi], 0),
        ([*audit, done.path, "--plugin", "another-plugin"], 0),
        ([*audit, done.path, "--replay"], 2),
        ([*audit, done.path, "--relearn"], 2),
        ([*audit, done.path, "--recompile"], 2),
        (["run", done.path, "--key", done.runner], 0),
        (["unseal", done.path, "--key", done.pi], 0),
    ]
    assert exits_in_a_new_process([command for command, _ in commands], mark) == [code for _, code in commands]
    assert not mark.exists()
    assert exits_in_a_new_process([[*audit, done.path, "--plugin", TOY]], mark) == [0]
    assert mark.exists()


def test_a_plain_audit_lists_what_only_the_plugin_can_recompute(done):
    plain, trusting = (
        set(done.audit(*more).expect(0).json["not_recomputed"]) for more in ([], ["--plugin", "Troth_Toy"])
    )
    assert {line.split('"')[1] for line in plain - trusting} == {"score", "strict", "short_prompts"}
    assert all(TOY in line for line in plain - trusting)
    assert trusting < plain


def raise_a_score(evidence):
    return {"columns": evidence["columns"] | {"score": [9.0, *evidence["columns"]["score"][1:]]}}


def inflate_a_check(evidence):
    return {"checks": {"short_prompts": {"checked": 1000, "findings": []}}}


@pytest.mark.parametrize("forge", [raise_a_score, inflate_a_check])
def test_a_forgery_is_caught_once_the_plugin_is_trusted(done, forge):
    forger = Forger(done)
    cell = forger.cells("final", "control")[0]
    forger.rewrite(cell, **forge(forger.load(cell["evidence"])))
    forger.report()
    assert done.audit().expect(0).json["not_recomputed"]
    caught = done.audit("--plugin", TOY).expect(3)
    assert (caught.codes, caught.json["verdicts"]) == ({"recomputed"}, {"H1": "INVALID"})


def test_a_replay_and_a_recompilation_need_the_plugin_to_be_trusted(done):
    assert accuses_nobody(done.audit("--replay").expect(2))
    assert accuses_nobody(done.audit("--recompile").expect(2))
    assert done.audit("--replay", "--recompile", "--plugin", TOY).expect(0).json["replay"] == "matched in part"


@pytest.mark.parametrize("error", [RuntimeError, SystemExit])
@pytest.mark.parametrize("method", ["Near.score", "ShortPrompts.check"])
def test_a_plugin_that_fails_in_an_audit_neither_passes_nor_accuses(done, monkeypatch, method, error):
    def fail(*_):
        raise error(0)

    monkeypatch.setattr(f"troth_toy.units.{method}", fail)
    assert accuses_nobody(done.audit("--plugin", TOY).expect(1))
