"""What the referee read from a source of results. It holds only the fields that the contract names."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from troth.phases.imports.spec import Import
from troth.records.canonical import as_text
from troth.records.fields import Digest, Record
from troth.records.plan import Plan

RunStatus = Literal["finished", "failed", "unfinished"]
LAST_SECOND = 10**11


class ImportedRun(Record):
    name: str
    """The same at each reading of the source."""
    status: RunStatus
    deleted: bool = False
    started: Annotated[float, Field(ge=0, le=LAST_SECOND)] | None = None
    """In seconds since 1970, UTC."""
    fields: dict[str, str] = Field(default_factory=dict)
    """Its condition, seed and params, and what the exclusion rules ask about."""
    items: list[str] | None = None
    content: Digest | None = None
    """Of the items' questions and answers, where a log has them."""
    numbers: dict[str, list[float | None]] = Field(default_factory=dict)
    """Those that could be read: one value, or one for each item. None stands for one that is not finite."""
    fault: str | None = None
    """Why some of it could not be read."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if any(len(values) != (1 if self.items is None else len(self.items)) for values in self.numbers.values()):
            raise ValueError("a run needs one value for each item")
        return self


class ImportedRuns(Record):
    runs: tuple[ImportedRun, ...]


def fields_to_read(plan: Plan, conditions: Iterable[str], spec: Import) -> list[str]:
    params = (name for condition in conditions for name in plan.condition(condition).params)
    asked = (name for rule in spec.exclude.values() for name in rule)
    return sorted({*filter(None, [spec.condition]), spec.seed, *params, *asked})


def spells(logged: str, value: object) -> bool:
    """Whether a tracker or a spreadsheet could have written `value` so."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        with suppress(ValueError):
            if isinstance(value, int) and logged.isdecimal():
                return int(logged) == value
            # A float32 has seven digits.
            return math.isclose(float(logged.replace(",", ".")), value, rel_tol=2e-7)
        return False
    return _plain(logged) == _plain(as_text(value))


def _plain(text: str) -> str:
    text = text.strip().casefold()
    if text.startswith(("[", "(", "{")):
        return text.translate(str.maketrans("()", "[]", " '\""))
    return "null" if text == "none" else text


def seconds_of(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def time_of(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
