"""Put into the ledger, in the open, what is due once a study has ended."""

from collections.abc import Sequence

from troth.auditors.publication import due, files_due
from troth.records.entries import FilePin
from troth.study._shared.writable import WritableStudy

Revealed = Sequence[tuple[FilePin, bytes]]


def data_to_publish(study: WritableStudy, unsealing: bool = False) -> Revealed:
    names = due(study.history, unsealing)
    for name in names:
        study.load_data(study.key, only=name)
    return [(pin, study.plain_content(pin, study.key) or b"") for pin in study.history.version.pins.with_keys(names)]


def publish(study: WritableStudy, revealed: Revealed) -> dict[str, str]:
    """Stores the files for the next entry, and gives those of the data by its digest."""
    history, ledger = study.history, study.ledger
    published = {
        pin.digest: ledger.store(plain, "gz" if pin.file.endswith(".gz") else "txt") for pin, plain in revealed
    }
    for name in filter(history.sealed_files.copy_of, files_due(history, published)):
        ledger.store(history.fetch(name), name.partition(".")[2])
    return published
