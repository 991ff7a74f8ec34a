"""Where a draft's rows are: in a file, in a folder that `datasets` saved, or in the Hugging Face cache."""

import json
import os

from troth.errors import Finding, UsageError
from troth.ledger.sources import Folder, Source
from troth.records import limits
from troth.records.hub_cache import cached_blob
from troth.records.layout import SEALED_SUFFIX
from troth.records.plan import Plan

_SAVED_ROWS = "data-00000-of-00001.arrow"


def file_of_rows(source: Source, written: str) -> str:
    """The path that the contract gives, or the Arrow file in it if it is a folder. That file may be sealed."""
    if isinstance(source, Folder) and not os.path.isdir(source.path / written):  # noqa: PTH112 - as in Folder.read
        return written
    names = {name.rpartition("/")[2] for name in source.names(written)}
    if not names and not isinstance(source, Folder):
        return written
    try:
        if "dataset_dict.json" in names:
            splits = json.loads(source.read(f"{written}/dataset_dict.json", limits.CONTRACT_BYTES) or b"")["splits"]
            message = f"this folder holds splits. Name one: {', '.join(f'{written}/{split}' for split in splits)}."
            raise _refusal(message, written)
        if "state.json" in names:
            state = json.loads(source.read(f"{written}/state.json", limits.CONTRACT_BYTES) or b"")
            if [file["filename"] for file in state["_data_files"]] != [_SAVED_ROWS]:
                raise _refusal(f"the rows must be in {_SAVED_ROWS}. Use `save_to_disk(num_shards=1)`.", written)
    except ValueError, LookupError, TypeError, RecursionError:
        raise _refusal("its listing is damaged. Save the data set again.", written) from None
    # A packed study has the rows alone.
    if not names & {"state.json", _SAVED_ROWS, _SAVED_ROWS + SEALED_SUFFIX}:
        raise _refusal("this is a folder, and not one that `datasets` saved. Name a file in it.", written)
    return f"{written}/{_SAVED_ROWS}"


def with_files(plan: Plan, files: dict[str, str]) -> Plan:
    """`files` has paths by data set."""
    data = {name: spec.model_copy(update={"file": files.get(name, spec.file)}) for name, spec in plan.data.items()}
    return plan.model_copy(update={"data": data})


def with_folders_as_in(signed: Plan, compiled: Plan) -> Plan:
    """A contract alone does not show which of its paths are saved folders."""
    files = {name: f"{spec.file}/{_SAVED_ROWS}" for name, spec in compiled.data.items()}
    return with_files(compiled, {name: spec.file for name, spec in signed.data.items() if spec.file == files.get(name)})


def read_data_file(source: Source, file: str) -> bytes | None:
    """Only for a draft. The freeze puts a copy in a link's place, so that an audit follows none."""
    if isinstance(source, Folder) and (blob := cached_blob(source.path / file)):
        source.locate(file.rpartition("/")[0])  # where the copy will be written
        return Folder(blob.parent).read(blob.name)
    return source.read(file)


def open_copies(folder: Folder, file: str) -> list[str]:
    """What would still hold a file's rows once it is sealed, such as the results of `Dataset.map`."""
    if blob := cached_blob(folder.path / file):
        return [str(blob)]
    parent, _, name = file.rpartition("/")
    beside = folder.names(parent) if name == _SAVED_ROWS else []
    return [other for other in beside if other.endswith(".arrow") and other != file]


def _refusal(message: str, where: str) -> UsageError:
    return UsageError(Finding("data", message, where))
