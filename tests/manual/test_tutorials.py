"""The three tutorials, step by step in the order of their numbers."""

import contextlib
import io
import re
import shlex
from pathlib import Path

from troth.cli.app import invoke

PAGES = sorted(Path(__file__).parents[2].glob("docs/tutorial-*.md"))
HEAD = re.compile(r"^Head: ([0-9a-f]{12})", re.MULTILINE)


class Keyboard:
    """Answers yes, and echoes that as a terminal does."""

    def readline(self):
        print("y")
        return "y\n"


def apply_diff(block):
    header, _, body = block.partition("\n")
    file = Path(header.removeprefix("--- "))
    for hunk in body.split("@@\n"):
        old, new = ("".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] != sign) for sign in "+-")
        assert file.read_text().count(old) == 1, old
        file.write_text(file.read_text().replace(old, new))


def run_console(block, heads):
    """A command exits with 0 unless `echo $?` follows. Quoted lines come in order, and `…` stands for any text."""
    for session in re.split(r"^\$ troth ", block, flags=re.MULTILINE)[1:]:
        shown, _, code = session.partition("$ echo $?\n")
        command, *quoted = shown.splitlines()
        with contextlib.redirect_stdout(io.StringIO()) as screen, contextlib.redirect_stderr(screen):
            exited = invoke([heads.get(word, word) for word in shlex.split(command)])
        printed = screen.getvalue()
        assert exited == int(code or 0), printed
        if head := HEAD.search(shown):
            heads[head[1]] = HEAD.search(printed)[1]
        lines = iter(printed.splitlines())
        for line in quoted:
            line = HEAD.sub(lambda found: f"Head: {heads[found[1]]}", line)
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert any(re.fullmatch(pattern, own) for own in lines), f"{line}\nis not in\n{printed}"


def test_the_tutorials_run_and_print_what_they_quote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", Keyboard())
    parts = [re.split(r"^## ", page.read_text(encoding="utf-8"), flags=re.MULTILINE) for page in PAGES]
    assert ["```" in opening for opening, *_ in parts] == [False] * 3
    steps = sorted((int(step.partition(".")[0]), step) for _, *own in parts for step in own)
    assert [number for number, _ in steps] == list(range(1, 10))
    heads = {}
    for _, step in steps:
        for language, block in re.findall(r"```(\w*)\n(.*?)```", step, re.DOTALL):
            assert language in ("console", "diff")
            run_console(block, heads) if language == "console" else apply_diff(block)
    assert all(head in Path("plan.md").read_text() for head in heads.values())
