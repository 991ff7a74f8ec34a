"""Ways in which the files that sealed rows name would give those rows away."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from troth.records.canonical import as_text
from troth.records.fields import Problem
from troth.records.plan import Plan
from troth.runners.data_folders import DataFolder
from troth.tables.dataset import DataSet, texts_in

_ROWS_TRIED = 500
_LONGEST_PATH = 500


def lint_sealed_files(
    plan: Plan, study: Path, data: Mapping[str, DataSet], folders: Mapping[str, DataFolder]
) -> Iterator[Problem]:
    yield from _misplaced(plan, study, folders)
    for name, rows in data.items():
        if plan.data[name].sealed and not plan.data[name].public:
            yield from _in_an_open_folder(plan, name, data, study, folders)
        if any(folder.data == name for folder in plan.sealed_folders.values()) and any(
            phase.scored_data == name for phase in plan.phases.values()
        ):
            yield from _answers_in_paths(name, rows)


def _misplaced(plan: Plan, study: Path, folders: Mapping[str, DataFolder]) -> Iterator[Problem]:
    files = [
        "contract.yaml",
        "ledger",
        "report",
        "subject.py",
        *plan.assets,
        *(spec.file for spec in plan.data.values()),
    ]
    for name, sealed in plan.sealed_folders.items():
        path = (study / sealed.path).resolve()
        others = {other: (study / each.path).resolve() for other, each in plan.sealed_folders.items() if other != name}
        for other, place in (others | {other: folder.path for other, folder in folders.items()}).items():
            if path.is_relative_to(place) or place.is_relative_to(path):
                yield Problem(("folders", name), f"this overlaps the folder {other}. Put the two side by side.")
        for file in files:
            if (held := (study / file).resolve()).is_relative_to(path) or path.is_relative_to(held):
                yield Problem(
                    ("folders", name), f"this would seal {file} too. Give the sealed files a folder of their own."
                )


def _in_an_open_folder(
    plan: Plan, name: str, data: Mapping[str, DataSet], study: Path, folders: Mapping[str, DataFolder]
) -> Iterator[Problem]:
    """A file that open rows name too, such as a shared manual, is not the sealed item."""
    rows = data[name]
    own = [study / folder.path for folder in plan.sealed_folders.values() if folder.data == name]
    opened = (data[other] for other in data if not plan.data[other].sealed)
    shared = {text for other in opened for row in other.rows for text in texts_in(row["input"])} if folders else set()
    for index in range(0, len(rows.rows) if folders else 0, 1 + len(rows.rows) // _ROWS_TRIED):
        for text in (text for text in texts_in(rows.rows[index]["input"]) if len(text) < _LONGEST_PATH):
            if text in shared or any(_is_file(place, text) for place in own):
                continue
            for folder in folders.values():
                is_inside = _is_file(study, text) and (study / text).resolve().is_relative_to(folder.path)
                if is_inside or (_is_file(folder.path, text) and not os.path.isabs(text)):  # noqa: PTH117
                    message = (
                        f"{rows.where(index)} names a file in the folder {folder.name}, which every cell can read. "
                        "Move these files to a folder of their own, and seal it: "
                        f"`{{path: PATH, sealed: {name}}}`. Or admit it with `public: true`."
                    )
                    yield Problem(("data", name), message)
                    return


def _is_file(folder: Path, text: str) -> bool:
    return os.path.isfile(folder / text)  # noqa: PTH113 - Path raises on a long name


def _answers_in_paths(name: str, data: DataSet) -> Iterator[Problem]:
    def words(text: str) -> str:
        return f" {' '.join(re.findall(r'[^\W\d_]+|\d+', text.casefold()))} "

    paths = [
        words(" ".join(text for text in texts_in(row["input"]) if "." in text and len(text.split()) < 4))
        for row in data.rows
    ]
    answers = [words(as_text(row.get("expected", ""))) for row in data.rows]
    is_in_every_path = all(answers[0] in path for path in paths)
    if not is_in_every_path and all(
        answer.strip() and answer in path for answer, path in zip(answers, paths, strict=True)
    ):
        message = (
            f"each file's path holds its answer, as at {data.where(0)}, and the subject is given the path. "
            "Give the files names that tell nothing, in one folder."
        )
        yield Problem(("data", name), message)
