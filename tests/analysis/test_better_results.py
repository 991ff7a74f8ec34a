"""Better results give no worse a verdict, and lack of evidence refutes nothing."""

import math

import numpy as np
import pytest
from analysis_kit import BASE, analyse, hypothesis, judged, observed, parsed, right, verdict
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from troth import interval

RANK = {"REFUTE": 0, "INCONCLUSIVE": 1, "ACCEPT": 2}
SHARE = st.sampled_from([0.0, 0.1, 0.3, 0.5, 0.7])
OVER = st.sampled_from([["seeds"], ["items"], ["seeds", "items"]])


def rank(treated, control, rule, over=("seeds", "items"), **keys):
    hypotheses = {"H": hypothesis(rule, otherwise="REFUTE")}
    plan = parsed(hypotheses=hypotheses, seeds=list(range(len(treated))), interval={"over": list(over)}, **keys).plan
    rules_alone = plan.model_copy(update={"analysis": plan.analysis.model_copy(update={"metrics": {}})})
    tables = {"a": treated, "b": control, "final.a.grade": treated}
    return RANK[analyse(rules_alone, observed(tables, len(treated)), {}).hypotheses["H"].verdict]


@pytest.mark.parametrize("items", [3, 12, 30])
def test_every_win_raises_both_bounds_of_one_seeds_gain_and_every_loss_lowers_them(items):
    counts = [(won, lost) for won in range(items + 1) for lost in range(items + 1 - won)]
    found = {(w, x): interval([1] * w + [-1] * x + [0] * (items - w - x), bounds=(-1, 1)) for w, x in counts}
    for (won, lost), before in found.items():
        for after in filter(None, (found.get((won + 1, lost)), found.get((won, lost - 1)))):
            assert after.low >= before.low - 1e-9 and after.high >= before.high - 1e-9


@settings(max_examples=60)
@given(arrays(float, (1, 12), elements=st.floats(0, 100)), st.integers(0, 11), st.floats(0, 1), st.floats(5, 80))
def test_raising_one_seeds_graded_score_never_worsens_its_verdict(scores, item, share, threshold):
    better = scores.copy()
    better[0, item] += share * (100 - better[0, item])
    before, after = (interval(table, bounds=(0, 100)).low for table in (scores, better))
    assert after >= before - 0.05  # the saddlepoint's error, on a range of 100
    assert after > threshold or before <= threshold + 0.05


@settings(max_examples=60)
@given(st.data(), st.integers(1, 5), st.integers(1, 12), SHARE, OVER)
def test_a_wrong_answer_put_right_never_brings_a_refutation_and_a_perfect_score_is_the_best(
    data, seeds, items, threshold, over
):
    treated = data.draw(arrays(int, (seeds, items), elements=st.integers(0, 1)))
    better = np.maximum(treated, data.draw(arrays(int, (seeds, items), elements=st.integers(0, 1))))
    control, rule = np.zeros((seeds, items)), data.draw(st.sampled_from(["holdout.a", "gain"])) + f".low > {threshold}"
    before, after, perfect = (rank(table, control, rule, over) for table in (treated, better, np.ones_like(treated)))
    assert after > RANK["REFUTE"] or before == RANK["REFUTE"]
    assert perfect >= max(before, after)


@pytest.mark.parametrize("threshold", [0.2, 0.5, 0.7])
def test_fifteen_of_fifteen_over_seeds_is_no_worse_than_fourteen(threshold):
    tables = (np.reshape(right(count, 15), (5, 3)) for count in (13, 14, 15))
    ranks = [rank(table, np.zeros((5, 3)), f"over_seeds(holdout.a).low > {threshold}") for table in tables]
    assert ranks == sorted(ranks) and ranks[-1] > RANK["REFUTE"]


@pytest.mark.parametrize(
    ("rules", "wins", "expected"),
    [
        (["gain.low > 0"], 3, "INCONCLUSIVE"),
        (["gain.low > 0"], 0, "REFUTE"),
        (["p(gain > 0) < 0.025"], 3, "INCONCLUSIVE"),
        (["gain.low > 0", {"REFUTE": "gain.low <= 0"}], 3, "INCONCLUSIVE"),
        (["gain.low > 0", {"REFUTE": "gain.high < 0.3"}], 3, "REFUTE"),
        (["gain.low > 0.1"], 3, "REFUTE"),
        (["gain.mean > 0.1"], 3, "REFUTE"),
    ],
)
def test_a_refutation_needs_more_than_a_wide_interval(rules, wins, expected):
    hypotheses = {"H": hypothesis(*rules, otherwise="REFUTE")}
    assert verdict({"a": right(wins, 100), "b": right(0, 100)}, hypotheses=hypotheses) == expected


FLAT = {"a": right(5, 10), "b": right(5, 10), "c": right(5, 10)}
RATIO = "(holdout.c - holdout.a) / (holdout.b - holdout.a) > 1"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (f"gain > 0.1 and {RATIO}", "NO"),
        (f"{RATIO} and gain > 0.1", "NO"),
        (f"gain < 0.1 or {RATIO}", "ACCEPT"),
        (f"gain < 0.1 and {RATIO}", "INVALID"),
        (f"gain > 0.1 or {RATIO}", "INVALID"),
    ],
)
def test_false_and_undefined_is_false(rule, expected):
    assert verdict(FLAT, rule) == expected


def test_a_false_part_does_not_hide_failed_evidence():
    assert verdict(FLAT | {"c": [math.nan] * 10}, f"gain > 0.1 and {RATIO}") == "INVALID"


def test_a_study_of_the_first_method_is_judged_as_it_was():
    plan = parsed(
        hypotheses={
            "H": hypothesis(f"gain > 0.1 and {RATIO}"),
            "W": hypothesis("holdout.a.low > 0.4", otherwise="REFUTE"),
        }
    ).plan
    old = plan.model_copy(update={"methods": plan.methods.model_copy(update={"intervals": "seeds_and_items/1"})})
    assert analyse(old, observed(FLAT), {}).labels == {"H": "INVALID", "W": "REFUTE"}
    assert analyse(plan, observed(FLAT), {}).labels == {"H": "INCONCLUSIVE", "W": "INCONCLUSIVE"}


def test_a_verdict_says_what_its_intervals_cannot_rule_out():
    def caveat(rule, seeds, **keys):
        tables = {"a": right(30, 40), "b": right(5, 40), "final.a.real": list(range(40))}
        return judged(tables, rule, seeds=list(range(seeds)), **keys).hypotheses["H"].caveat

    clustered = {"data": BASE["data"] | {"holdout": {"file": "h.jsonl", "cluster": "k"}}}
    labels = {"holdout": {"k": [str(item % 10) for item in range(40)]}}
    assert "another seed" in caveat("gain.low > 0", 1)
    assert "51%" in caveat("gain.low > 0", 3)
    assert "60%" in caveat("gain.low > 0", 20, labels=labels, **clustered)
    assert "no known range" in caveat("holdout.a.real.low > 0", 20)
    assert caveat("gain.low > 0", 20) == caveat("gain > 0.1", 3) == ""
