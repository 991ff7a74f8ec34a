"""Pin a study's data folders, and find them again as they were pinned."""

import json
import stat
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from blake3 import blake3

from troth.auditors.history import StudyHistory
from troth.errors import IntegrityError, UsageError
from troth.ledger.writer import Ledger
from troth.records.entries import FolderPin
from troth.runners.data_folders import DataFolder, find_folders, pinned_folders, withheld_data
from troth.study._shared.draft import Draft


def fit_folders(draft: Draft) -> dict[str, DataFolder]:
    """The draft's folders, once every file has been read and none is one that the subject must not see."""
    folders, copies = find_folders(draft.plan, draft.folder.path), dict[str, str]()
    for name in (name for name in withheld_data(draft.plan) if folders and name in draft.contents):
        unix = (content := draft.contents[name]).replace(b"\r\n", b"\n")
        copies |= {blake3(form).hexdigest(): name for form in (content, unix, unix.replace(b"\n", b"\r\n"))}
    for folder in folders.values():
        if not any(folder.digests.values()):
            raise folder.refusal("", "has no file. Add the data, or remove it from `folders`.")
        for file, digest in folder.digests.items():
            if digest in copies:
                raise folder.refusal(file, f"this is a copy of {copies[digest]}, with its answers. Move it out.")
    return folders


def pin_folders(draft: Draft, ledger: Ledger, sealed: Mapping[str, Mapping[str, bytes]]) -> dict[str, FolderPin]:
    """`sealed` has the files of each sealed folder."""
    pins, folders = {}, fit_folders(draft)
    hidden = {
        blake3(content).hexdigest(): f"{name}'s {file}"
        for name, files in sealed.items()
        for file, content in files.items()
        if folders and content and not draft.plan.data[draft.plan.sealed_folders[name].data].public
    }
    for name, folder in folders.items():
        for file in (file for file, digest in folder.digests.items() if digest in hidden):
            raise folder.refusal(
                file, f"this is a copy of {hidden[folder.digests[file]]}, which is sealed. Remove one."
            )
        sizes = _sizes(folder)
        listing = ledger.store(json.dumps(folder.digests, indent=0).encode())
        pins[name] = FolderPin(listing=listing, files=len(sizes), bytes=sum(sizes))
    return pins


def glance_at_folders(history: StudyHistory, study: Path) -> None:
    """As `pinned_folders`, but it reads the files only where their names or total size are not the frozen ones."""
    pins = history.version.pins.folders
    try:
        for name, folder in find_folders(history.version.plan, study).items():
            pin = pins.get(name)
            if not pin or sum(_sizes(folder)) != pin.bytes or folder.stamps.keys() != {"", *listing_of(history, pin)}:
                pinned_folders(history.version.plan, history.version.pins, history.fetch, study)
    except UsageError as error:
        raise IntegrityError(*(replace(finding, code="frozen_folder") for finding in error.findings)) from None


def listing_of(history: StudyHistory, pin: FolderPin) -> dict[str, str]:
    return dict(json.loads(history.fetch(pin.listing)))


def _sizes(folder: DataFolder) -> list[int]:
    return [size for mode, size, *_ in folder.stamps.values() if stat.S_ISREG(mode)]
