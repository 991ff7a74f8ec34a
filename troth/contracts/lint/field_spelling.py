"""Find a field that a contract and its data spell differently.

It is not renamed to fit. The subject reads rows by the file's own names, which must not change when a metric does.
"""

import unicodedata

from troth.tables.dataset import DataSet


def misspelling(data: DataSet, field: str) -> str | None:
    """Says where a row has `field` only under another spelling. Such a row would drop out of a slice or a ban."""
    for twin in (name for name in data.fields if name != field and _folded(name) == _folded(field)):
        index = next((index for index, row in enumerate(data.rows) if twin in row and field not in row), None)
        if index is not None:
            advice = f'Write "{twin}" here' if twin in ("id", "input", "expected") else "Write them alike"
            return (
                f'the field is "{field}" here, and "{twin}" at {data.where(index)}. '
                f"They differ only in letter case or spaces. {advice}."
            )
    return None


def _folded(name: str) -> str:
    letters = (letter for letter in unicodedata.normalize("NFKC", name) if unicodedata.category(letter) != "Cf")
    return "".join("".join(letters).casefold().split())
