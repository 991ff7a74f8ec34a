"""Which evidence files a ledger holds only as encrypted copies."""

from collections.abc import Sequence

from troth.records.entries import Signed


class SealedFiles:
    def __init__(self, entries: Sequence[Signed]) -> None:
        """`entries` may grow. Each is read once."""
        self._entries, self._read = entries, 0
        self._copies: dict[str, str] = {}
        self._added: set[str] = set()

    def copy_of(self, name: str) -> str | None:
        """None for a file that the ledger has in the open."""
        for item in self._entries[self._read :]:
            self._copies |= item.entry.sealed
            self._added.update(item.entry.files)
            self._read += 1
        return None if name in self._added else self._copies.get(name)

    def withheld(self) -> list[str]:
        return list(dict.fromkeys(name for item in self._entries for name in item.entry.sealed if self.copy_of(name)))

    def superseded(self) -> set[str]:
        """The copies of files that have since been added in the open. Nothing needs them."""
        copies = (pair for item in self._entries for pair in item.entry.sealed.items())
        return {copy for name, copy in copies if not self.copy_of(name)}
