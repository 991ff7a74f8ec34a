"""Seal a folder of files with the data set whose rows name them, and put it back."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from troth.errors import Finding, TrothError, UsageError
from troth.ledger.private_keys import seal
from troth.ledger.sealed_folders import archive_of, files_in, folder_key
from troth.ledger.sources import Folder
from troth.ledger.writer import LedgerWriter
from troth.records import limits
from troth.records.canonical import sha256
from troth.records.entries import FilePin, SealedFolderPin
from troth.records.layout import SEALED_SUFFIX
from troth.records.plan import Plan, SealedFolderPlan
from troth.study._shared.frozen import FrozenStudy
from troth.tables.dataset import DataSet

Files = Mapping[str, bytes]
"""By their paths in the folder."""


def read_folder(study: Folder, path: str) -> dict[str, bytes]:
    root = study.locate(path)
    found = [parent / name for parent, _, names in root.walk() for name in names]
    for odd in (file for file in (study.path / path, *found) if file.is_symlink()):
        raise UsageError(Finding("folder", "a sealed folder cannot hold a link. Put the file itself there.", str(odd)))
    if sum(file.stat().st_size + 2048 for file in found) > limits.FILE_BYTES * 0.99:  # with tar's and age's headers
        raise UsageError(Finding("limit", f"a sealed folder can hold {limits.FILE_BYTES:,} bytes. Split it.", path))
    names = (file.relative_to(root).as_posix() for file in found)
    return {name: study.read(f"{path}/{name}") or b"" for name in names}


def current_files(study: Folder, plan: Plan, frozen: FrozenStudy | None) -> dict[str, Files]:
    """Each sealed folder as it lies in the study, or else as it was sealed. `frozen` has the PI's key."""
    found: dict[str, Files] = {}
    for name, folder in plan.sealed_folders.items():
        pins = frozen.history.version.pins.sealed_folders if frozen else {}
        sealed = (frozen.folder_files(old) for old, pin in pins.items() if frozen and pin.key.file == folder.path)
        if not (files := read_folder(study, folder.path) or next(sealed, {})):
            is_sealed = study.locate(folder.path + SEALED_SUFFIX).exists()
            advice = "It is sealed, from an earlier freeze. `troth unseal` restores it." if is_sealed else "Add them."
            raise UsageError(Finding("folder", f"the folder {name} has no files. {advice}", folder.path))
        found[name] = files
    return found


def pin_folder(
    folder: SealedFolderPlan, files: Files, ledger: LedgerWriter, earlier: SealedFolderPin | None
) -> SealedFolderPin:
    archive, pi = archive_of(files), ledger.key
    if earlier and (earlier.digest, earlier.data, earlier.key.file) == (sha256(archive), folder.data, folder.path):
        return earlier
    secret = secrets.token_bytes(32)
    sealed = seal(archive, pi.public, folder_key(secret).public)
    if files_in(pi.unseal(sealed, folder.path)) != files:
        raise TrothError(
            Finding("sealed", "the PI's key does not open what was just sealed. Nothing changed.", folder.path)
        )
    key = FilePin(file=folder.path, digest=sha256(secret), sealed=ledger.store(seal(secret, pi.public), "age"))
    size = sum(map(len, files.values()))
    stored = ledger.store(sealed, "age")
    return SealedFolderPin(
        data=folder.data, digest=sha256(archive), archive=stored, key=key, files=len(files), bytes=size
    )


def remove_plain_files(study: Folder, path: str, files: Files) -> bool:
    """Only those that the archive holds as they are. Says whether there were any."""
    held = [f"{path}/{name}" for name, content in files.items() if study.read(f"{path}/{name}") == content]
    for file in held:
        study.remove(file)
    for parent, _, _ in study.locate(path).walk(top_down=False):
        with suppress(OSError):  # its subfolders' names can be the classes
            parent.rmdir()
    return bool(held)


def by_content(plan: Plan, name: str, data: DataSet, folders: Mapping[str, Files]) -> DataSet:
    """The rows with each sealed file's digest in place of its path, which tells one holdout from another."""
    digests = {
        spelling: sha256(content)
        for folder, files in folders.items()
        if plan.sealed_folders[folder].data == name
        for file, content in files.items()
        for spelling in (file, f"{plan.sealed_folders[folder].path}/{file}")
    }

    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(resolved, value))
        return digests.get(value.removeprefix("./"), value) if isinstance(value, str) else value

    return replace(data, rows=[row | {"input": resolved(row["input"])} for row in data.rows]) if digests else data
