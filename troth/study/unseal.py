"""`troth unseal`: the PI puts sealed data back in the open."""

from troth.errors import Finding, UsageError, listed
from troth.ledger.keys import KeySource
from troth.ledger.private_keys import PrivateKey, load_private_key
from troth.ledger.sealed_folders import files_in
from troth.ledger.sources import Folder
from troth.records.entries import Start, Unsealing
from troth.records.layout import LOG_FILE, SEALED_SUFFIX
from troth.study._shared.draft import read_draft
from troth.study._shared.opened_rows import OpenedRows, comparable_rows
from troth.study._shared.publishing import data_to_publish, publish
from troth.study._shared.study_folder import study_folder
from troth.study._shared.writable import open_for_writing
from troth.study.outcome import Outcome, PathArgument


def unseal(study: PathArgument = ".", *, key: KeySource | PrivateKey) -> Outcome:
    """Restore the sealed files. Before the run has ended, this is a deviation."""
    folder, pi = study_folder(study), load_private_key(key)
    if not folder.locate(LOG_FILE).exists():
        plan = read_draft(folder, open_only=True).plan
        files = (spec.file for spec in plan.data.values() if spec.sealed)
        sealed = {file: content for file in files if (content := folder.read(file + SEALED_SUFFIX))}
        contents = {file: pi.unseal(content, file) for file, content in sealed.items()}
        for path in (sealed_folder.path for sealed_folder in plan.sealed_folders.values()):
            if archive := folder.read(path + SEALED_SUFFIX):
                contents |= {f"{path}/{name}": plain for name, plain in files_in(pi.unseal(archive, path)).items()}
        _refuse_to_overwrite(folder, contents)
        return _restore(folder, contents, None, ())
    with open_for_writing(study, pi, "PI", "unseal") as frozen:
        frozen.require_sealed()
        pins = {name: pin for name, pin in frozen.history.version.pins.data.items() if pin.sealed}
        contents = {pin.file: frozen.plain_content(pin, pi) or b"" for pin in pins.values()}
        for name, sealed_folder in frozen.history.version.plan.sealed_folders.items():
            contents |= {f"{sealed_folder.path}/{file}": plain for file, plain in frozen.folder_files(name).items()}
        _refuse_to_overwrite(folder, contents)
        hidden = {name: pin.digest for name, pin in pins.items() if not frozen.is_in_the_open(pin)}
        # Until a study has run, its rows are only as open as they were before the freeze.
        rows = comparable_rows(frozen, pins if frozen.history.last(Start) else ()).values()
        with OpenedRows(pi, frozen.entries).remembering(frozen.history.version.plan.name, rows):
            if hidden:
                has_ended = frozen.history.is_reported and frozen.binding_code()
                published = publish(frozen, data_to_publish(frozen, unsealing=True)) if has_ended else {}
                frozen.ledger.append(Unsealing(data=hidden, published=published), frozen.stamp)
        early = ("The run has not ended, so the report will show this as a deviation.",)
        return _restore(folder, contents, frozen.history.head, early if hidden and not frozen.latest_finish else ())


def _refuse_to_overwrite(folder: Folder, contents: dict[str, bytes]) -> None:
    if not contents:
        raise UsageError(Finding("nothing_sealed", "this study has no sealed data.", str(folder.path)))
    for file, content in contents.items():
        if folder.read(file) not in (None, content):
            raise UsageError(Finding("would_overwrite", "another file is here, and would be lost. Move it away.", file))


def _restore(folder: Folder, contents: dict[str, bytes], head: str | None, notes: tuple[str, ...]) -> Outcome:
    for file, content in contents.items():
        folder.write(file, content)
    return Outcome(f"Restored {listed(contents)}.", head=head, notes=notes)
