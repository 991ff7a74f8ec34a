"""`score: {function: scorer.py:score}`. The function runs in a worker, so only a replay computes it again."""

from typing import Annotated

from pydantic import Field

from troth.auditors.scorers.base import Scorer
from troth.records.fields import Number, Text
from troth.tables.source import Row


class FunctionScorer(Scorer):
    """What the PI's own function gives."""

    function: Annotated[Text, Field(pattern=r"^[\w/]+\.py:\w+$")]
    """The PI's own scorer, as FILE.py:NAME. It is frozen too."""
    range: tuple[Number, Number] | None = None
    """The least and greatest score that `function` can give."""

    def refuse_conflicts(self) -> None:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("write `range` as [least, greatest]")
        if self.against != "expected":
            raise ValueError("a function gets the whole row, so it needs no `against`. Remove it")

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        return self.range or (None, None)

    def row_fault(self, row: Row) -> None:
        return None
