"""Open a study, whichever way it is kept."""

import zipfile
from pathlib import Path

from troth.errors import Finding, UsageError
from troth.ledger.sources import Folder, Source
lazy from troth.ledger.archive import Archive


def open_source(path: Path) -> Source:
    if path.is_dir():
        return Folder(path)
    if not path.exists():
        raise UsageError(Finding("no_study", "there is no such folder or file.", str(path)))
    if not path.is_file() or not zipfile.is_zipfile(path):
        raise UsageError(Finding("no_study", "expected a study's folder, or a zip from `troth pack`.", str(path)))
    return Archive(path)
