"""An answer lists the types that the notepad holds in the query's category."""

from episodes import SLOTS


def kept(answer, row):
    """The article's accuracy: the right type is among them."""
    return float(len(answer) <= SLOTS and row["expected"] in answer)


def named(answer, row):
    """A stricter one: only the first of them counts."""
    return float(answer[:1] == [row["expected"]])
