"""Lend a cell the sealed folders of its data set, or open folders in their place."""

import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from troth.ledger.sources import Folder
from troth.records.plan import PhasePlan, Plan
from troth.runners.data_folders import DataFolder
from troth.tables.dataset import DataSet, texts_in


class OpenedFolders:
    def __init__(self, plan: Plan, unseal: Callable[[str], Mapping[str, bytes]], root: Callable[[], Path]) -> None:
        """`root` is removed however the run ends, and no worker can read it unasked."""
        self._plan, self._unseal, self._root = plan, unseal, root
        self._opened: dict[str, DataFolder] = {}
        self._lock = threading.Lock()

    def of(self, phase: PhasePlan) -> dict[str, DataFolder]:
        with self._lock:
            names = [name for name, folder in self._plan.sealed_folders.items() if folder.data == phase.data]
            self._opened |= {name: self._open(name) for name in names if name not in self._opened}
            return {name: self._opened[name] for name in names}

    def _open(self, name: str) -> DataFolder:
        (path := self._root() / f"sealed {name}").mkdir(mode=0o700)
        for file, content in self._unseal(name).items():
            (target := Folder(path).locate(file)).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        return DataFolder(name, path, self._plan.sealed_folders[name].path)


def stand_in_folders(
    plan: Plan, phase: PhasePlan, data: Mapping[str, DataSet], folders: Mapping[str, DataFolder]
) -> dict[str, DataFolder]:
    """Under each sealed folder's name, the open one that has the files of the rows that stand in."""
    names = [name for name, folder in plan.sealed_folders.items() if folder.data == phase.data]
    if not (names and folders):
        return {}
    texts = list(texts_in(data[str(phase.data)].rows[0]["input"]))
    # os.path, since Path raises on a long name
    fitting = (f for f in folders.values() if any(os.path.isfile(f.path / text) for text in texts))  # noqa: PTH113
    path = next(fitting, next(iter(folders.values()))).path
    return {name: DataFolder(name, path, plan.sealed_folders[name].path) for name in names}
