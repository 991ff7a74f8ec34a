"""The manual's examples. A page's whole studies run beside the tests of its feature, and YAML beside the schema's."""

import ast
import json
import re
import shlex

import numpy as np
import pytest
import typer
from studies import troth
from test_references import PAGES, ROOT, text_of

import troth as api
from troth.cli.app import build_app
from troth.study.init import examples


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def commands(block):
    for line in re.findall(r"\btroth ([^\n&|>#]+)", block.replace("\\\n", " ")):
        yield shlex.split(line)


def test_every_command_in_a_shell_block_parses(monkeypatch):
    monkeypatch.setenv("TROTH_RUNNER_KEY", "runner")
    group = typer.main.get_command(build_app())
    given = [words for page in PAGES for block in blocks(page, "sh") for words in commands(block)]
    assert len(given) > 30
    for name, *arguments in given:
        parsed = group.commands[name].make_context(name, arguments).params
        assert parsed.get("example", "starter") in examples()


def test_every_python_block_parses_and_uses_names_that_exist():
    trees = [ast.parse(block) for page in PAGES for block in blocks(page, "python")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    used = {own.attr for own in nodes if isinstance(own, ast.Attribute) and ast.unparse(own.value) == "troth"}
    assert {"Ask", "guard"} <= used <= set(dir(api))
    used = {own.attr for own in nodes if isinstance(own, ast.Attribute) and ast.unparse(own.value) == "run"}
    assert {"lora", "watch"} <= used <= {*dir(api.Run), *api.Run.__dataclass_fields__}


def test_the_intervals_example_runs():
    scope = {"troth": api, "treated": np.eye(3, 40), "control": np.zeros((3, 40))}
    exec(blocks("docs/intervals.md", "python")[0], scope)
    assert scope["found"].low < scope["found"].mean == pytest.approx(1 / 40)


def test_the_obligations_examples_run_on_the_pages_contract(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/obligations.md"
    (tmp_path / "contract.yaml").write_text(blocks(page, "yaml")[0])
    (tmp_path / "log.jsonl").write_text(log := blocks(page, "json")[0])
    assert troth("monitor", "contract.yaml", "log.jsonl", "--json").json["checked"]["instruction"] == 1
    watching, subject = blocks(page, "python")
    exec(watching, scope := {})
    assert "instruction" in capsys.readouterr().out
    assert scope["system"].answer("instruction", 9.5) == "HOLD"
    exec(subject, scope := {})
    event, answer = map(json.loads, log.splitlines())
    scope["observe"](event)
    assert scope["answer"](answer["obligation"], answer["t"]) == answer["value"]
