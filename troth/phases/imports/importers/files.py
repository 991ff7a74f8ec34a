"""Find and read the files of a source. The referee can read what the agent cannot, so it follows no link."""

import os
from collections.abc import Iterator
from pathlib import Path

from troth.errors import Finding, UsageError
from troth.records import limits


def refusal(message: str, where: object) -> UsageError:
    return UsageError(Finding("import", message, str(where)))


def unlinked(path: Path) -> Path:
    if Path(os.path.realpath(path)) != path:
        raise refusal("results are not read through a link. Put them here, or name their real path.", path)
    return path


def files_in(source: Path, *suffixes: str) -> Iterator[Path]:
    """The source itself if it is a file, or else those beneath it with these suffixes, hidden ones aside."""
    if not source.is_dir():
        yield source
        return
    for path in sorted(source.iterdir()):
        if not path.name.startswith((".", "~$")) and (path.is_dir() or path.name.lower().endswith(suffixes)):
            yield from files_in(unlinked(path), *suffixes)


def content_of(path: Path) -> bytes:
    if not unlinked(path).is_file() or path.stat().st_size > limits.FILE_BYTES:
        raise refusal(f"expected a plain file of at most {limits.FILE_BYTES:,} bytes.", path)
    return path.read_bytes()
