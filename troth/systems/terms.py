"""The five fields, as the reference systems read them. Times are whole nanoseconds, and a sample is (t, value)."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import Any

from troth.systems.values import same

Event = Mapping[str, Any]
Terms = Mapping[str, Any]
Obligations = Mapping[str, Terms]
Sample = tuple[int, Any]


def _selects(selector: Mapping[str, Any] | None, event: Event) -> bool:
    if selector is None or event["event"] != selector["event"]:
        return False
    return all(same(event.get(field), wanted) for field, wanted in selector["conditions"].items())


def resets(terms: Terms, event: Event) -> bool:
    return _selects(terms["reset"], event)


def updates(terms: Terms, event: Event) -> bool:
    value = event.get("value")
    return _selects(terms["update"], event) and value is not None and value == value  # NaN is a missing sample


def has_expired(terms: Terms, written: int, now: int) -> bool:
    return terms["duration"] is not None and written <= now - terms["duration"]


def reduce(terms: Terms, samples: Sequence[Sample]) -> Any:
    kind = terms["fidelity"]["kind"]
    if kind == "order":
        return [value for _, value in samples]
    if not samples:
        return None
    if kind in ("mode", "verbatim"):
        return samples[-1][1]
    mean = fsum(value for _, value in samples) / len(samples)
    if kind == "mean":
        return mean
    seconds = [(t - samples[0][0]) / 1e9 for t, _ in samples]
    middle = fsum(seconds) / len(seconds)
    spread = fsum((t - middle) ** 2 for t in seconds)
    together = fsum((t - middle) * (value - mean) for t, (_, value) in zip(seconds, samples, strict=True))
    return together / spread if spread else None
