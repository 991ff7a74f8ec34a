"""The PI's memory of the sealed rows that their key has opened, kept on their machine and outside every study.

It holds a keyed hash of each row, from which nobody without the key learns anything.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from blake3 import blake3
from numpy.typing import NDArray
from platformdirs import user_data_path

from troth.contracts.lint.data import comparable_input
from troth.errors import Finding, UsageError, counted, listed
from troth.ledger.private_keys import PrivateKey
from troth.ledger.sources import Folder
from troth.records.entries import Reuse, Signed
from troth.records.plan import Plan
from troth.study._shared.sealed_folders import by_content
from troth.study._shared.writable import WritableStudy
from troth.tables.dataset import DataSet

_TELLING_INPUT = 20  # characters. A shorter input, such as a number, may be another task's by chance

_Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class _Use:
    entry: str
    """The digest of the entry that opened the rows."""
    study: str
    path: Path


class OpenedRows:
    def __init__(self, key: PrivateKey) -> None:
        self.folder = Folder(user_data_path("troth") / "opened" / key.public.id[:16])
        self._secret = blake3(key.sign(b"troth: the rows that this key has opened")).digest()

    def hashes(self, data: DataSet) -> _Hashes:
        """The same for rows that differ only in their file's format, their order, or how they were typed."""
        texts = ((comparable_input(row["input"]), row) for row in data.rows)
        named = (
            text if len(text) >= _TELLING_INPUT else f"{text}\0{comparable_input(row.get('expected'))}"
            for text, row in texts
        )
        digests = (blake3(text.encode(errors="replace"), key=self._secret).digest(8) for text in named)
        return np.frombuffer(b"".join(digests), "<u8")

    def reuse(self, plan: Plan, data: Mapping[str, DataSet], own: Collection[str]) -> dict[str, Reuse]:
        """Of sealed data sets, by any entry but a study's `own`. Raises UsageError unless the contract admits it."""
        found, refusals = {}, []
        uses = [use for use in self._uses() if use.entry not in own]
        for name, rows in data.items():
            if not uses or (spec := plan.data[name]).generate:  # drawn afresh, so any row that it shares is chance
                continue
            hashes = self.hashes(rows)
            shared = {use: met for use in uses if (met := np.isin(hashes, np.fromfile(use.path, "<u8"))).any()}
            if not shared:
                continue
            met = np.any(list(shared.values()), axis=0)
            found[name] = Reuse(uses=len({use.study.partition(" ")[0] for use in shared}), rows=int(met.sum()))
            if not (spec.reused or spec.public):
                studies = listed(dict.fromkeys(use.study.partition(" ")[2] for use in shared))
                message = (
                    f"this key has opened {found[name].rows:,} of these {counted(len(met), 'row')} before, in "
                    f"{studies}, such as {rows.where(int(met.argmax()))}. "
                    "Use new rows, or admit it with `reused: true`."
                )
                refusals.append(Finding("reused", message, f"data.{name}"))
        if refusals:
            raise UsageError(*refusals)
        return found

    @contextmanager
    def remembering(self, name: str, entries: list[Signed], data: Iterable[DataSet]) -> Iterator[None]:
        """Around the signing of the entry that opens `data`. If it cannot be remembered, nothing is signed."""
        if not (hashes := [self.hashes(rows) for rows in data]):
            yield
            return
        self.folder.write(pending := f".{os.getpid()}", np.unique(np.concatenate(hashes)).astype("<u8").tobytes())
        try:
            yield
            # A later entry of the same run has the same first name, so it counts as one use.
            self.folder.locate(pending).rename(
                self.folder.path / f"{entries[-1].digest} {entries[0].digest[:16]} {name:.40}"
            )
        finally:
            self.folder.remove(pending)

    def _uses(self) -> list[_Use]:
        paths = sorted(self.folder.path.glob("[0-9a-f]*"))
        return [_Use(*path.name.split(" ", 1), path) for path in paths]


def comparable_rows(study: WritableStudy, names: Iterable[str]) -> dict[str, DataSet]:
    """Sealed data sets of a frozen study, as they are remembered."""
    plan, names = study.history.version.plan, list(names)
    files = {folder: study.folder_files(folder) for folder, spec in plan.sealed_folders.items() if spec.data in names}
    for name in names:
        study.load_data(study.key, only=name)
    return {name: by_content(plan, name, study.data[name], files) for name in names}


@contextmanager
def remembering(study: WritableStudy, names: Iterable[str]) -> Iterator[None]:
    rows = comparable_rows(study, names).values()
    with OpenedRows(study.key).remembering(study.history.version.plan.name, study.entries, rows):
        yield
