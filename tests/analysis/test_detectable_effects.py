import numpy as np
import pytest
from analysis_kit import BASE, observed, parsed
from pytest import approx

from troth.auditors.statistics.power import detectable_effects
from troth.auditors.statistics.table_interval import interval

DIFFERENCE = "holdout.a.real - holdout.b.real"


def draw(rng, seeds, items, spread):
    by_seed, by_item = spread["seeds"] * rng.normal(size=(seeds, 1)), spread["items"] * rng.normal(size=items)
    return by_seed + by_item + spread["noise"] * rng.normal(size=(seeds, items))


def stated(spread, items=100, value=DIFFERENCE, labels=None, **keys):
    plan = parsed(metrics={"x": {"value": value, "spread": spread}}, **keys).plan
    return detectable_effects(plan, {"holdout": items}, labels or {}, None)


@pytest.mark.parametrize("sizes", [(0, 1, 0), (0.3, 0, 1), (0.1, 0.7, 1), (0, 0, 1)])
def test_the_stated_effect_is_found_about_four_times_in_five(sizes):
    spread = dict(zip(("seeds", "items", "noise"), sizes, strict=True))
    effect, rng = stated(spread)["x"], np.random.default_rng(0)
    assert np.mean([interval(draw(rng, 5, 100, spread) + effect).low > 0 for _ in range(400)]) == approx(0.8, abs=0.08)


def test_a_pilot_on_dev_of_another_size_gives_the_same_effect():
    spread = {"seeds": 0.1, "items": 0.7, "noise": 1}
    table = draw(np.random.default_rng(0), 200, 400, spread)
    pilot = observed(
        {"develop.a.real": table, "develop.b.real": 0 * table} | {f"develop.{c}": table > 0 for c in "abc"}, 200
    )
    found = detectable_effects(parsed(metrics={"x": DIFFERENCE}).plan, {"holdout": 100}, {}, pilot)
    assert found["x"] == approx(stated(spread)["x"], rel=0.1)


def test_a_pilot_with_no_spread_still_needs_enough_items():
    pilot = observed({"a": [1] * 9, "b": [1] * 9})
    effect = detectable_effects(parsed().plan, {"holdout": 50}, {}, pilot)["gain"]
    assert interval([[effect] * 50], bounds=(-1, 1)).low == approx(0, abs=1e-9)


def test_slices_and_clusters_count_as_fewer_items():
    spread, labels = {"items": 1}, {"holdout": {"k": [str(item % 10) for item in range(100)]}}
    clustered = BASE["data"] | {"holdout": {"file": "h.jsonl", "cluster": "k"}}
    assert stated(spread, value=f"({DIFFERENCE})[k=3]", labels=labels) == approx(stated(spread, items=10))
    assert stated(spread, labels=labels, data=clustered) == approx(stated(spread, items=10))


def test_nothing_is_guessed_without_a_spread_or_a_pilot():
    assert detectable_effects(parsed().plan, {"holdout": 50}, {}, None) == {}
    assert stated({"items": 1}, items=0) == {}
