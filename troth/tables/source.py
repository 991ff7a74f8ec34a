"""What every reader takes, a file's bytes with the caller's options, and what it gives, rows with their lines."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from troth.errors import Finding, UsageError
from troth.records import limits

Row = dict[str, Any]
NumberedRows = Iterator[tuple[int, Row]]
Settings = Mapping[str, Any]

MOST_FAULTS = 20


@dataclass
class TableSource:
    """One file being read. It collects the faults of single rows, so that a user sees several at once."""

    content: bytes
    file: str
    is_header: Callable[[list[str]], bool] = any
    """Whether a row's cells, trimmed and case-folded, are the header and not a title above it."""
    no_header: str = "the file has no header."
    holds_numbers: Callable[[str], bool] | None = None
    """Whether the column of this name does, so that a number split at its decimal comma is caught."""
    allows_nan: bool = False
    code: str = "data"
    faults: list[Finding] = field(default_factory=list)

    def fault(self, line: int, message: str) -> None:
        self.faults.append(Finding(self.code, message, f"{self.file}:{line}"))
        if len(self.faults) >= MOST_FAULTS:
            self.raise_faults()

    def raise_faults(self) -> None:
        if self.faults:
            raise UsageError(*self.faults)

    def refusal(self, message: str, line: int | None = None) -> UsageError:
        """For a fault that ends the reading."""
        return UsageError(Finding(self.code, message, f"{self.file}:{line}" if line else self.file))

    def check_size(self, unpacked_bytes: int = 0, cells: int = 0) -> None:
        if unpacked_bytes > limits.TEXT_BYTES:
            raise self.refusal(f"unpacked, this is over the limit of {limits.TEXT_BYTES:,} bytes.")
        if cells > limits.TABLE_CELLS:
            raise self.refusal(f"this table is over the limit of {limits.TABLE_CELLS:,} cells (rows times columns).")

    @cached_property
    def unpacked(self) -> bytes:
        if not self.file.lower().endswith(".gz"):
            return self.content
        try:
            plain = gzip.GzipFile(fileobj=io.BytesIO(self.content)).read(limits.TEXT_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise self.refusal(f"this is not a whole gzip file ({error}).") from None
        self.check_size(len(plain))
        return plain

    def text(self, encoding: str = "utf-8") -> str:
        """Without a byte order mark."""
        try:
            return self.unpacked.decode(encoding).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            line = self.unpacked.count(b"\n", 0, error.start) + 1
            raise self.refusal(f"this is not {encoding.upper()}. Save the file as UTF-8.", line) from None
