"""The keys of a contract's analysis as Troth 0.1 read them, with its defaults."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from troth.format1.fields import Texts
from troth.records.fields import Record, Text


class Interval1(Record):
    level: float = 0.95
    over: Texts = ("seeds", "items")


class IntervalChanges1(Record):
    level: float | None = None
    over: Texts | None = None


class Spread1(Record):
    seeds: float = 0
    items: float = 0
    noise: float = 0


class Metric1(Record):
    value: Text
    by: Texts = ()
    interval: IntervalChanges1 | None = None
    spread: Spread1 | None = None


def _metric(value: Any) -> Any:
    return (
        value if isinstance(value, dict) else {"value": f"[{', '.join(value)}]" if isinstance(value, list) else value}
    )


class Hypothesis1(Record):
    claim: Text
    gate: Text | None = None
    rules: tuple[dict[Text, Text], ...]
    otherwise: Text = "INCONCLUSIVE"


class Conclusion1(Record):
    when: dict[Text, Texts]
    say: Text


class Surface1(Record):
    title: Text | None = None
    value: Text | dict[Text, Text]
    rows: Text | None = None
    columns: Texts
    supported: dict[Text, float] = {}


class Match1(Record):
    conditions: Texts
    vary: Texts


class Analysis1(Record):
    interval: Interval1 = Interval1()
    for_each: dict[Text, Texts] = {}
    metrics: dict[Text, Annotated[Metric1, BeforeValidator(_metric)]] = {}
    families: dict[Text, dict[Text, Text]] = {}
    hypotheses: dict[Text, Hypothesis1] = {}
    conclusions: tuple[Conclusion1, ...] = ()
    exploratory: dict[Text, Annotated[Metric1, BeforeValidator(_metric)]] = {}
    surfaces: dict[Text, Surface1] = {}
    matched: tuple[Match1, ...] = ()
