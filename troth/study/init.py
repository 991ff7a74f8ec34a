"""`troth init`: a new study that runs as it is."""

import json
import os
from pathlib import Path

from troth.contracts.compile import parse_contract
from troth.errors import Finding, UsageError, no_such
from troth.ledger.sources import Folder
from troth.records.layout import CONTRACT_FILE
from troth.study._shared.git_files import keep_whole_in_git
from troth.study.outcome import Outcome, PathArgument
from troth.study.schema import SCHEMA_FILE, schema_text

_PACKAGE = Path(__file__).parents[1]
_LEFT_OUT = {"recorded", "demo", "ledger", "report", "__pycache__"}
_GUIDE = "AGENTS.md"
_GUIDE_BESIDE_ANOTHER = "AGENTS.troth.md"


def examples() -> dict[str, Path]:
    """The starter, and the ready studies: inside the package in a wheel, and beside it in a checkout."""
    specs = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"
    ready = {path.parent.name: path.parent for path in sorted(specs.glob(f"*/{CONTRACT_FILE}"))}
    return {"starter": _PACKAGE / "templates" / "starter"} | ready


def init(study: PathArgument = ".", *, example: str = "starter", model: str | None = None) -> Outcome:
    """Copy a ready study into a folder, with `model` in place of its own if one is given. Nothing is overwritten."""
    if (source := examples().get(example)) is None:
        raise UsageError(Finding("example", no_such("example", example, examples()), "--example"))
    folder = Folder(Path(study))
    if folder.path.exists() and not folder.path.is_dir():
        raise UsageError(Finding("output_path", "this is a file. Give a folder.", str(study)))
    paths = (path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file())
    names = [path.as_posix() for path in paths if not _LEFT_OUT & set(path.parts)]
    contents = {name: (source / name).read_bytes() for name in names}
    guide = _GUIDE_BESIDE_ANOTHER if os.path.lexists(folder.path / _GUIDE) else _GUIDE
    contents |= {guide: (_PACKAGE / "templates" / _GUIDE).read_bytes(), SCHEMA_FILE: schema_text().encode()}
    if taken := [name for name in contents if os.path.lexists(folder.path / name)]:
        message = "this exists already, and init overwrites nothing. Choose another folder."
        raise UsageError(Finding("would_overwrite", message, str(folder.path / taken[0])))
    if model:
        contents[CONTRACT_FILE] = _with_model(contents[CONTRACT_FILE], model)
    contents[CONTRACT_FILE] = f"# yaml-language-server: $schema=./{SCHEMA_FILE}\n".encode() + contents[CONTRACT_FILE]
    for name, content in contents.items():
        folder.write(name, content)
    keep_whole_in_git(folder)
    return Outcome(
        f"Wrote the study {example} to {folder.path}: {', '.join(names)}.",
        notes=(
            f"{guide} is the agent's guide." + f" Point to it from your own {_GUIDE}." * (guide != _GUIDE),
            f"{SCHEMA_FILE} gives editors completion in {CONTRACT_FILE}.",
        ),
        next_step=f"Edit them, and then run `troth check {folder.path}`. Keep sealed data out of git until the freeze.",
        details={"files": list(contents)},
    )


def _with_model(contract: bytes, model: str) -> bytes:
    """Edits the one line, so that the comments stay. Ready studies write `id:` on a line of its own."""
    parsed = parse_contract(contract)
    if (registered := parsed.plan.model) is None:
        raise UsageError(Finding("example", "this example has no model to replace.", "--model"))
    if registered.id == model:
        return contract
    named = str(Path(model).resolve()) if Path(model).is_dir() else model
    lines = contract.decode().splitlines(keepends=True)
    lines[parsed.document.line(("model", "id")) - 1] = f"  id: {json.dumps(named)}\n  in_place_of: {registered.id}\n"
    return "".join(lines).encode()
