"""The folder that a command is given."""

from pathlib import Path

from troth.errors import Finding, UsageError
from troth.ledger.sources import Folder
from troth.records.layout import CONTRACT_FILE
from troth.study.outcome import PathArgument


def study_folder(path: PathArgument) -> Folder:
    folder = Path(path)
    if folder.name == CONTRACT_FILE and folder.is_file():
        folder = folder.parent
    if folder.is_file():
        raise UsageError(Finding("no_study", "this command needs the study's folder, not a file or a zip.", str(path)))
    if not folder.is_dir():
        raise UsageError(Finding("no_study", "there is no such folder. `troth init` makes a study.", str(path)))
    return Folder(folder)
