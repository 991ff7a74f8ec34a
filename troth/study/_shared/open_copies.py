"""Find sealed rows in the other files of their study, such as a backup or the table that they were split from."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from troth.errors import Finding, listed
from troth.ledger.sources import Folder
from troth.records import limits
from troth.records.canonical import sha256
from troth.records.layout import LARGE_STATES_FOLDER, REPORT_FOLDER, SEALED_SUFFIX
from troth.records.plan import Plan
from troth.tables.dataset import DataSet, texts_in

_MOST_FILES = 2_000
_ROWS_SOUGHT = 20
_TELLING_INPUT = 12  # characters


def copies_in_study(study: Folder, plan: Plan, data: Mapping[str, DataSet]) -> list[Finding]:
    """A copy is a file with the same bytes, or with most of a sample of the inputs. Code has scans of its own."""
    sealed = {name: rows for name, rows in data.items() if plan.data[name].sealed and not plan.data[name].public}
    samples = {name: _sample(rows) for name, rows in sealed.items() if not plan.data[name].generate}
    found: dict[str, list[str]] = {name: [] for name in samples}
    for path, content in _other_files(study, plan) if samples else ():
        for name, sample in samples.items():
            held = sum(any(spelling in content for spelling in spellings) for spellings in sample)
            if (len(sample) >= 3 and 2 * held > len(sample)) or sha256(content) == sealed[name].digest:
                found[name].append(path)
    message = "The study's folder had a copy of these sealed rows, which the agent could read: {}."
    return [Finding("open_copy", message.format(listed(paths, 3)), name) for name, paths in found.items() if paths]


def _sample(data: DataSet) -> list[set[bytes]]:
    """Each input as plain text, and as JSON writes it."""
    rows = data.rows[:: 1 + len(data.rows) // _ROWS_SOUGHT]
    texts = {max(texts_in(row["input"]), key=len, default="") for row in rows}
    telling = (text for text in texts if len(text) >= _TELLING_INPUT and not _is_a_path(text))
    return [{text.encode(errors="replace"), json.dumps(text)[1:-1].encode()} for text in telling]


def _is_a_path(text: str) -> bool:
    return "/" in text and " " not in text


def _other_files(study: Folder, plan: Plan) -> Iterator[tuple[str, bytes]]:
    declared, room = {spec.file for spec in plan.data.values()}, limits.TEXT_BYTES
    for file in islice(_files_under(study.path), _MOST_FILES):
        name = file.relative_to(study.path).as_posix()
        with suppress(OSError):
            if name not in declared and file.is_file() and (size := file.stat().st_size) <= room:
                room -= size
                yield name, file.read_bytes()


def _files_under(root: Path) -> Iterator[Path]:
    """The nearest first, since a folder of images can use up the count."""
    folders = [root]
    for folder in folders:
        with suppress(OSError):
            for path in sorted(folder.iterdir()):
                if not path.is_dir():
                    yield from [path] * (path.suffix not in (".py", SEALED_SUFFIX, ".safetensors"))
                elif not (path.is_symlink() or path.name in (".git", "ledger", REPORT_FOLDER, LARGE_STATES_FOLDER)):
                    folders += [path] * (not (path / "pyvenv.cfg").exists())
