"""`tolerance/1`."""

import math
import re
from typing import Annotated, Any

from pydantic import Field

from troth.auditors.scorers.base import Scorer
from troth.records.canonical import as_text
from troth.records.fields import Number
from troth.tables.source import Row

_NUMBER = re.compile(r"[-+]?(\d{1,300}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")


class Tolerance1(Scorer):
    """1 if the answer is a number within the tolerance of the expected one, and otherwise 0."""

    tolerance: Annotated[Number, Field(ge=0)]
    """An answer is right if it is a number within this distance of `expected`."""

    def score(self, answer: Any, row: Row) -> float:
        given, wanted = _as_number(answer), _as_number(row[self.against])
        return given is not None and wanted is not None and abs(given - wanted) <= self.tolerance + 4 * math.ulp(wanted)

    def row_fault(self, row: Row) -> str | None:
        if (fault := super().row_fault(row)) or _as_number(row[self.against]) is not None:
            return fault
        return f"expects {row[self.against]!r}, and `tolerance` needs a number with a decimal point and no separators"


def _as_number(value: Any) -> float | None:
    text = as_text(value).strip()
    return float(text) if _NUMBER.fullmatch(text) else None
