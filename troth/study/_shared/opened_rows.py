"""The PI's memory of the sealed rows that their key has opened, kept on their machine and outside every study.

It holds a keyed hash of each row, from which nobody without the key learns anything.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from blake3 import blake3
from numpy.typing import NDArray
from platformdirs import user_data_path

from troth.contracts.lint.data import comparable_input
from troth.errors import Finding, UsageError, counted, listed
from troth.ledger.private_keys import PrivateKey
from troth.ledger.sources import Folder
from troth.records.canonical import digest
from troth.records.entries import Reuse, Signed, Signoff, SignoffScope
from troth.records.plan import Plan
from troth.study._shared.sealed_folders import by_content
from troth.study._shared.writable import WritableStudy
from troth.tables.dataset import DataSet
from troth.tables.source import Row

_TELLING_INPUT = 20  # characters. A shorter input, such as a number, may be another task's by chance
_DIGITS = 16


class _Use(NamedTuple):
    """A file of hashes. Its name is these, with spaces between them."""

    freeze: str
    entry: str
    """The one that opened the rows."""
    code: str
    """A digest of what that entry signed off. For any other entry, its type."""
    study: str


def _code(terms: SignoffScope) -> str:
    return digest([*terms.program, sorted(terms.cells)])[:_DIGITS]


def _identity(row: Row) -> bytes:
    """The same for rows that differ only in their file's format, or in how they were typed."""
    text = comparable_input(row["input"])
    text += f"\0{comparable_input(row.get('expected'))}" * (len(text) < _TELLING_INPUT)
    return text.encode(errors="replace")


class OpenedRows:
    def __init__(self, key: PrivateKey, entries: Sequence[Signed]) -> None:
        """`entries` are those of the study at hand, and may grow."""
        self._folder, self._entries = Folder(user_data_path("troth") / "opened" / key.public.id[:_DIGITS]), entries
        self._secret = blake3(key.sign(b"troth: the rows that this key has opened")).digest()

    def reuse(self, plan: Plan, data: Mapping[str, DataSet]) -> dict[str, Reuse]:
        """Of sealed data sets, by other studies. Raises UsageError unless the contract admits it."""
        found, refusals = {}, []
        uses = {use: path for use, path in self._uses().items() if not self._is_own(use)}
        # Generated rows are drawn afresh, so any that they share with others is chance.
        for name in (name for name in data if uses and not plan.data[name].generate):
            if not (shared := self._shared(data[name], uses)):
                continue
            met, spec = np.any(list(shared.values()), axis=0), plan.data[name]
            found[name] = Reuse(uses=len({use.freeze for use in shared}), rows=int(met.sum()))
            if plan.refuses_reuse and not (spec.reused or spec.public):
                message = (
                    f"this key has opened {found[name].rows:,} of these {counted(len(met), 'row')} before, in "
                    f"{listed(dict.fromkeys(use.study for use in shared))}, such as "
                    f"{data[name].where(int(met.argmax()))}. Use new rows, or admit it with `reused: true`."
                )
                refusals.append(Finding("reused", message, f"data.{name}"))
        if refusals:
            raise UsageError(*refusals)
        return found

    def was_signed_elsewhere(self, terms: SignoffScope, data: Iterable[DataSet], heads: Collection[str]) -> bool:
        """Whether this study's data was opened to other code or states, by an entry that is not among `heads`."""
        lost = {use: path for use, path in self._lost(heads).items() if use.code != _code(terms)}
        return bool(lost) and any(self._shared(rows, lost) for rows in data)

    def lost_refusals(self, heads: Collection[str]) -> list[Finding]:
        message = "The PI had refused a sign-off of this study, by an entry that this log lacks."
        return [Finding("refusal", message)] * any(use.code == "refusal" for use in self._lost(heads))

    def _lost(self, heads: Collection[str]) -> dict[_Use, Path]:
        known = {head[:_DIGITS] for head in heads}
        return {use: path for use, path in self._uses().items() if self._is_own(use) and use.entry not in known}

    @contextmanager
    def remembering(self, study: str, data: Iterable[DataSet], even_if_none: bool = False) -> Iterator[None]:
        """Around the signing of the entry that opens `data`. If it cannot be remembered, nothing is signed."""
        if not ((hashes := list(map(self._hashes, data))) or even_if_none):
            yield
            return
        self._folder.write(pending := f".{os.getpid()}", b"".join(np.unique(each).tobytes() for each in hashes))
        try:
            yield
            first, last = self._entries[0], self._entries[-1]
            code = _code(last.entry.body.terms) if isinstance(last.entry.body, Signoff) else last.entry.body.type
            use = _Use(first.digest[:_DIGITS], last.digest[:_DIGITS], code, study[:40])
            self._folder.locate(pending).rename(self._folder.path / " ".join(use))
        finally:
            self._folder.remove(pending)

    def _is_own(self, use: _Use) -> bool:
        return bool(self._entries) and self._entries[0].digest.startswith(use.freeze)

    def _uses(self) -> dict[_Use, Path]:
        return {_Use(*path.name.split(" ", 3)): path for path in sorted(self._folder.path.glob("[0-9a-f]* * * *"))}

    def _shared(self, data: DataSet, uses: Mapping[_Use, Path]) -> dict[_Use, NDArray[np.bool_]]:
        """Which rows each use had, for those that had any."""
        hashes = self._hashes(data)
        return {use: met for use, path in uses.items() if (met := np.isin(hashes, np.fromfile(path, "<u8"))).any()}

    def _hashes(self, data: DataSet) -> NDArray[np.uint64]:
        return np.frombuffer(b"".join(blake3(_identity(row), key=self._secret).digest(8) for row in data.rows), "<u8")


def comparable_rows(study: WritableStudy, names: Iterable[str]) -> dict[str, DataSet]:
    """Sealed data sets of a frozen study, as they are remembered."""
    plan, names = study.history.version.plan, list(names)
    files = {folder: study.folder_files(folder) for folder, spec in plan.sealed_folders.items() if spec.data in names}
    for name in names:
        study.load_data(study.key, only=name)
    return {name: by_content(plan, name, study.data[name], files) for name in names}
