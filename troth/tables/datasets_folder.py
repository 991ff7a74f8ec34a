"""A folder that the `datasets` library wrote with `save_to_disk`."""

import json
from pathlib import Path

from troth.errors import Finding, UsageError


def data_file_in(folder: Path) -> Path:
    """The Arrow file that holds the rows. It is named even if it is sealed, and so absent."""
    try:
        if (listing := folder / "dataset_dict.json").is_file():
            splits = [f"{folder.name}/{split}" for split in json.loads(listing.read_bytes())["splits"]]
            raise _refusal(f"this folder holds splits. Name one: {', '.join(splits)}.", folder)
        names = [
            Path(file["filename"]).name for file in json.loads((folder / "state.json").read_bytes())["_data_files"]
        ]
    except (OSError, ValueError, LookupError, TypeError):
        raise _refusal("this is a folder, and not one that `datasets` saved. Name a file in it.", folder) from None
    if len(names) != 1:
        raise _refusal(f"the rows are in {len(names)} files. Save them with `save_to_disk(num_shards=1)`.", folder)
    return folder / names[0]


def _refusal(message: str, folder: Path) -> UsageError:
    return UsageError(Finding("data", message, str(folder)))
