"""The files that keep a study whole in git, whatever the repository around it converts or ignores."""

from troth.ledger.sources import Folder
from troth.records.layout import CONTRACT_FILE, REPORT_FOLDER, SEALED_SUFFIX

_LINES = {
    ".gitattributes": ["* -text"],
    ".gitignore": [
        "!/.gitattributes",
        f"!/{CONTRACT_FILE}",
        f"!*{SEALED_SUFFIX}",
        *(f"!/{folder}/{inside}" for folder in ("ledger", REPORT_FOLDER) for inside in ("", "**")),
        "/ledger/.lock",
    ],
}


def keep_whole_in_git(folder: Folder) -> None:
    """Otherwise autocrlf would change frozen bytes, and a pattern such as *.safetensors would drop evidence."""
    for name, wanted in _LINES.items():
        lines = (folder.read(name) or b"").splitlines()
        if missing := [line for line in map(str.encode, wanted) if line not in lines]:
            folder.write(name, b"\n".join([*lines, *missing, b""]))
