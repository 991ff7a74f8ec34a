"""The references name all that there is, and their links lead somewhere."""

import ast
import importlib
import inspect
import re
import typing
from pathlib import Path

import pytest
import typer

import troth
from troth.cli.app import build_app
from troth.records.entries import Body
from troth.records.evidence import CellEvidence, Transcript

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("specs/*/README.md")),
]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_and_anchor_resolves():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]
    assert len(links) > 100

    def resolves(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [f"{page.relative_to(ROOT)}: {link}" for page, link in links if not resolves(page, link)] == []


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    keywords = [own.name for own in listed if own.kind is own.KEYWORD_ONLY]
    return ", ".join([own.name for own in listed if own.name not in keywords] + ["*"] * bool(keywords) + keywords)


@pytest.mark.parametrize("name", ["troth", "troth.systems", "troth.memories", "troth.braid", "troth.grpo"])
def test_the_api_page_has_every_public_name_with_its_parameters(name):
    module = importlib.import_module(name)
    section = text_of("docs/api.md").split(f"\n## `{name}`\n")[1].split("\n## ")[0]
    given = re.findall(r"`(\w+)[`(]", section)
    defined = [own for own, function in inspect.getmembers(module, inspect.isfunction) if own[0] != "_"]
    public = getattr(module, "__all__", defined)
    assert public
    assert [own for own in public if own not in given] == []
    for own, listed in re.findall(r"`(\w+)\(([^`]*)\)`", section):
        assert own not in public or listed == parameters(getattr(module, own)), own


def test_the_commands_page_has_every_command_and_option():
    rows = text_of("docs/commands.md").split("\n## ")[0].splitlines()
    for name, command in typer.main.get_command(build_app()).commands.items():
        (row,) = (row for row in rows if re.match(rf"\|[^|]*\| `{name}\b", row))
        options = {own.opts[0] for own in command.params if own.opts[0].startswith("--")} - {"--json"}
        assert set(re.findall(r"--[a-z-]+", row)) == options, name


def test_the_record_page_has_every_kind_of_entry_and_each_field_of_a_cells_evidence():
    named = set(re.findall(r"`(\w+)`", text_of("docs/record.md")))
    kinds = {body.model_fields["type"].default for body in typing.get_args(Body)}
    assert {*kinds, *CellEvidence.model_fields, *Transcript.model_fields} - named == set()


def test_the_manual_has_every_finding_code():
    nodes = (node for file in ROOT.glob("troth/**/*.py") for node in ast.walk(ast.parse(text_of(file))))
    findings = (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Finding")
    codes = {first.value for finding in findings for first in finding.args[:1] if isinstance(first, ast.Constant)}
    pages = text_of("docs/commands.md").split("## Finding codes")[1] + text_of("docs/imports.md")
    assert len(codes) > 50
    assert codes - set(re.findall(r"`(\w+)`", pages + text_of("docs/obligations.md"))) == set()


def test_the_architecture_page_has_every_folder_and_names_only_files_that_exist():
    named = set(re.findall(r"`([\w/]+(?:/|\.py))`", prose("docs/architecture.md")))
    assert {f"{file.parent.name}/" for file in ROOT.glob("troth/*/__init__.py")} - named == set()
    paths = (path.removeprefix("troth/") for path in named if "NAME" not in path)
    assert [path for path in paths if not any(ROOT.glob(f"troth/**/{path}"))] == []


def test_the_manual_has_every_key_of_a_contract():
    keys = {key for part in troth.schema()["$defs"].values() for key in part.get("properties", ())}
    manual = "".join(text_of(page) for page in ROOT.glob("docs/*.md"))
    as_code = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    assert len(keys) > 100
    assert keys - as_code <= {"categories"}  # how `{mode: [VALUES]}` is stored
