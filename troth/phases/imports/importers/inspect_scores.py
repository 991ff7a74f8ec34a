"""An Inspect log's numbers, under each name that fits only one of them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from troth.phases.imports.importers.base import Fields, flattened, folded
from troth.phases.imports.importers.inspect_files import Json

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


@dataclass(frozen=True)
class Metric:
    full_name: str
    value: Any
    score: Json
    """The entry of the log's results that holds it."""


def metrics_by_name(results: Json) -> dict[str, list[Metric]]:
    """SCORER.KEY.REDUCER.METRIC, where KEY is that of a score with several values. SCORER and REDUCER can go."""
    scores = results.get("scores") or []
    if "scorer" in results:  # as early logs have it
        scores = [results["scorer"] | {"metrics": results.get("metrics") or results["scorer"]["metrics"]}]
    found = defaultdict(list)
    for score in scores:
        scorer, key = score.get("scorer", score["name"]), score["name"]
        owners = [key] if scorer == key else [f"{scorer}.{key}", key]
        reducer = score.get("reducer") or ("unreduced" if any(each.get("reducer") for each in scores) else "mean")
        for name, metric in (score.get("metrics") or {}).items():
            names = [folded(f"{owner}.{middle}{name}") for owner in owners for middle in (f"{reducer}.", "")]
            for spelling in names:
                found[spelling].append(Metric(names[0], metric["value"], score))
    return dict(found)


def sample_scores(scores: Json | None) -> Fields:
    values = flattened({name: score["value"] for name, score in (scores or {}).items()})
    return {name: _number(value) for name, value in values.items()}


def _number(value: Any) -> Any:
    """As Inspect's `value_to_float`, except that what it would count as 0 with a warning stays no number."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return number
    return _GRADES.get(value, _WORDS.get(value.lower(), value))


def mean_scores(samples: list[Json], epochs: int) -> Fields:
    """One item's means. It has none unless every epoch was scored."""
    scores = [sample_scores(sample.get("scores")) for sample in samples]
    means: Fields = dict.fromkeys(scores[0])
    for name in scores[0] if len(scores) == epochs else ():
        values: list[Any] = [scored.get(name) for scored in scores]
        odd = [value for value in values if not isinstance(value, int | float)]
        means[name] = odd[0] if odd else fmean(values)
    return means


def reduced_scores(reductions: Iterable[Json]) -> dict[tuple[str, str], Fields]:
    """By item and reducer: the scores that Inspect gave the item over its epochs."""
    reduced: dict[tuple[str, str], Fields] = defaultdict(dict)
    for reduction in reductions:
        for sample in reduction["samples"]:
            place = str(sample["sample_id"]), reduction.get("reducer") or "mean"
            reduced[place] |= sample_scores({reduction["scorer"]: sample})
    return reduced


def by_reducer(means: Fields, reduced: dict[str, Fields]) -> Fields:
    """SCORE.REDUCER for each of the log's reducers and for the mean, and SCORE if the log has only one."""
    row: Fields = {}
    for name, mean in means.items():
        # A reducer passes over epochs with no score, and that must not hide them.
        is_whole = isinstance(mean, float) and math.isfinite(mean)
        values = {key: scores.get(name) if is_whole and key != "mean" else mean for key, scores in reduced.items()}
        row |= {f"{name}.{folded(key)}": value for key, value in ({"mean": mean} | values).items()}
        if len(values) == 1:
            (row[name],) = values.values()
    return row
