import numpy as np
import pytest
from analysis_kit import BASE, ends, figure, hypothesis, judged, normal, right, symmetric, verdict
from pytest import approx
from scipy import stats

from troth.auditors.statistics.table_interval import interval

A, B, C = normal(0, mean=3), normal(1, mean=2.7), normal(2, mean=1)
REAL = {"final.a.real": A, "final.b.real": B, "final.c.real": C}
NAMED = {name: f"holdout.{name}.real" for name in "abc"}
STAGES = {"holdout": {"stage": ["1"] * 10 + ["2"] * 30}}


def real(expression, tables=REAL, **keys):
    return judged(tables, metrics=NAMED | {"x": expression}, **keys).metrics["x"]


def first_seed(expression, **keys):
    return real(expression, {name: table[:1] for name, table in REAL.items()}, seeds=[0], **keys)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a - b - c", (A - B - C).mean()),
        ("-a + 2 * b / 4 + 1e-3", -A.mean() + B.mean() / 2 + 0.001),
        ("a / b", A.mean() / B.mean()),
        ("a * b", A.mean() * B.mean()),
        ("mean(a * b)", (A * B).mean()),
        ("mean(a > b)", (A > B).mean()),
        ("abs(c - a)", abs((C - A).mean())),
        ("mean(abs(a - b))", np.abs(A - B).mean()),
        ("exp(log(sqrt(a)))", A.mean() ** 0.5),
        ("median(a - b)", np.median(A - B)),
        ("quantile(a, 0.9)", np.quantile(A, 0.9)),
        ("iqm(a)", stats.trim_mean(A, 0.25, axis=None)),
        ("sd(a)", A.std(ddof=1)),
        ("max(a)", A.max()),
        ("min(a, b, c)", C.mean()),
        ("mean(a, b, c)", (A + B + C).mean() / 3),
        ("sum([a, b] - c)", (A + B - 2 * C).mean()),
        ("a.mean - holdout.b.real.mean", (A - B).mean()),
        ("a[stage=1]", A[:, :10].mean()),
        ("holdout.a[stage=2].real", A[:, 10:].mean()),
        ("(a - b)[stage=[1, '2']]", (A - B).mean()),
        ("mean(each(a, stage))", (A[:, :10].mean() + A[:, 10:].mean()) / 2),
        ("count(a > 2, b > 2, c > 2)", 2),
        ("seeds(a - b > 0.3)", ((A - B).mean(axis=1) > 0.3).sum()),
    ],
)
def test_values_agree_with_numpy(expression, expected):
    found = real(expression, labels=STAGES)
    assert found.mean == approx(expected)
    assert found.low is None or found.low < found.mean < found.high


def test_a_contract_uses_the_public_interval():
    assert ends(real("a - b")) == approx(ends(interval(A - B)))
    clustered = BASE["data"] | {"holdout": {"file": "h.jsonl", "cluster": "family"}}
    families = [str(item % 7) for item in range(40)]
    found = real("a - b", data=clustered, labels={"holdout": {"family": families}})
    assert ends(found) == approx(ends(interval(A - B, clusters=families)))
    assert "clusters" in found.method


@pytest.mark.parametrize(("op", "alternative"), [(">", "greater"), ("<", "less"), ("!=", "two-sided")])
def test_paired_and_unpaired_tests_agree_with_scipy(op, alternative):
    a, b = A.mean(axis=1), B.mean(axis=1)
    paired = stats.ttest_rel(a, b, alternative=alternative)
    welch = stats.ttest_ind(a, b, equal_var=False, alternative=alternative)
    assert real(f"p(over_seeds(a - b) {op} 0)").mean == approx(paired.pvalue)
    assert real(f"p(over_seeds(unpaired(a, b)) {op} 0)").mean == approx(welch.pvalue)


def test_separate_slices_are_compared_as_welch_does():
    scores = symmetric(0) * np.repeat([1, 3], [10, 30])
    welch = stats.ttest_ind(scores[:10], scores[10:], equal_var=False).confidence_interval()
    difference = "holdout.a.real[stage=1] - holdout.a.real[stage=2]"
    assert ends(figure(difference, {"final.a.real": scores}, labels=STAGES)) == approx(tuple(welch))


def test_a_median_has_the_order_statistic_interval():
    assert ends(first_seed("median(a)")) == approx(tuple(stats.quantile_test(A[0]).confidence_interval()))


def test_a_tied_median_has_some_width():
    assert ends(figure("median(holdout.a)", {"a": right(95, 100)})) == (0, 1)


def test_a_median_of_too_few_seeds_has_no_interval():
    assert ends(figure("median(train.a.loss)", {"train.a.loss": normal(0, (5, 1))})) == (None, None)


def test_a_ratio_reaches_fiellers_far_end():
    top, bottom = symmetric(0) + 0.5, symmetric(1) + 1
    tables, ratio = {"final.a.real": top, "final.c.real": bottom}, "holdout.a.real / holdout.c.real"
    high = figure(ratio, tables).high
    assert stats.ttest_1samp(top - high * bottom, 0).pvalue == approx(0.05)
    assert figure(f"100 * (1 - {ratio})", tables).low == approx(100 * (1 - high))


def test_a_denominator_that_could_be_zero_gives_no_interval():
    found = real("a / (c - 1)")
    assert found.mean == approx(A.mean() / (C.mean() - 1))
    assert ends(found) == (None, None)


def test_a_ratio_of_constant_tables_has_some_width():
    tables = {"a": [1] * 100, "b": [1] * 100, "c": [0] * 100}
    found = figure("(holdout.a - holdout.c) / (holdout.b - holdout.c)", tables)
    assert 0.9 < found.low < 0.97 and 1.03 < found.high < 1.1


def test_the_best_of_several_pays_for_the_choice():
    found = real("max(a, b, c)")
    assert ends(found) == approx((interval(A, level=1 - 0.05 / 3).low, interval(A).high))


@pytest.mark.parametrize(
    ("expression", "truth"),
    [("a / b", 1), ("median(a)", 3), ("iqm(a)", 3), ("max(a, b, c)", 3), ("abs(a - b)", 0), ("a * b", 9)],
)
def test_other_intervals_cover_the_truth(expression, truth):
    rng = np.random.default_rng(0)
    draws = ({name: rng.normal(3, 1, 30) + rng.normal(0, 0.3, (5, 30)) for name in REAL} for _ in range(60))
    assert sum(found.low <= truth <= found.high for found in (real(expression, t) for t in draws)) >= 54


def test_an_absolute_value_pays_for_both_signs():
    assert ends(real("abs(c - a)")) == approx((interval(A - C, level=0.975).low, interval(A - C).high))


@pytest.mark.parametrize("expression", ["gain / 1e308", "(gain - 0.5) * 1e99 * 1e99"])
def test_a_scale_beyond_floats_gives_no_interval(expression):
    assert ends(figure(expression, {"a": right(7, 10), "b": right(2, 10)})) == (None, None)


def test_transitions_show_what_an_average_hides():
    names = ("kept", "learned", "degraded", "never_solved")
    tables = {"a": [1] * 4 + [1, 1, 0, 0] + [0] * 2, "b": [1] * 4 + [0, 0, 1, 1] + [0] * 2}
    found = judged(tables, metrics={name: f"{name}(holdout.b, holdout.a)" for name in names}).metrics
    assert [found[name].mean for name in ("gain", *names)] == [0, 0.4, 0.2, 0.2, 0.2]
    assert real("learned(c, a, 2)").mean == approx(((C < 2) & (A >= 2)).mean())


def test_calibration_error_weighs_each_bin():
    tables = {"a": right(25, 50) + right(10, 50), "final.a.confidence": [0.9] * 50 + [0.1] * 50}
    found = figure("ece(holdout.a.confidence, holdout.a)", tables)
    assert found.mean == approx((0.4 + 0.1) / 2)
    assert 0 < found.low < found.mean < found.high


def test_noise_alone_does_not_prove_miscalibration():
    rng = np.random.default_rng(0)
    confidence = rng.random((5, 200))
    tables = {"a": rng.random((5, 200)) < confidence, "final.a.confidence": confidence}
    assert figure("ece(holdout.a.confidence, holdout.a, 20)", tables).low == 0


def test_a_per_byte_figure_is_the_scaled_interval():
    tables = {"a": right(30, 40), "b": right(10, 40), "teach.a.bytes": [2_000_000]}
    found = judged(tables, metrics={"per_byte": "gain / teach.a.bytes", "size": "teach.a.bytes"}).metrics
    assert [2e6 * end for end in ends(found["per_byte"])] == approx(ends(found["gain"]))
    assert (found["size"].mean, found["size"].low) == (2e6, None)


def test_a_breakdown_reports_each_slice():
    found = judged(REAL, metrics={"x": {"value": "holdout.a.real", "by": "stage"}}, labels=STAGES).metrics
    assert ends(found["x[stage=1]"]) == approx(ends(interval(A[:, :10])))
    assert found["x[stage=2]"].per_seed == approx(A[:, 10:].mean(axis=1))
    assert found["x"].mean == approx(A.mean())


def test_one_metric_can_be_judged_under_both_intervals():
    effect = np.tile([1.5, -0.7], 5) + normal(0, (5, 10)) / 100
    metrics = {"x": "holdout.a.real", "registered": {"value": "x", "interval": {"over": "seeds"}}}
    rules = {
        "seeds": "registered.low > 0",
        "inline": "over_seeds(x).low > 0",
        "both": "registered.low > 0 and x.low > 0",
    }
    hypotheses = {name: hypothesis(rule) for name, rule in rules.items()}
    found = judged({"final.a.real": effect}, metrics=metrics, hypotheses=hypotheses, interval={"level": 0.9})
    assert [result.verdict for result in found.hypotheses.values()] == ["ACCEPT", "ACCEPT", "INCONCLUSIVE"]
    assert found.metrics["registered"].method == "90% interval over seeds; the claim is about these items alone"
    assert any("these items alone" in note for note in found.notes)


def test_a_factorial_gives_main_effects():
    conditions = BASE["conditions"] | {"grid": {"sweep": {"rank": [4, 16], "lr": [0.001, -1]}}}
    names = ["grid_lr_0_001_rank_4", "grid_lr_0_001_rank_16", "grid_lr_m1_rank_4", "grid_lr_m1_rank_16"]
    tables = {name: right(count, 10) for name, count in zip(names, (1, 4, 2, 9), strict=True)}
    effect = figure("mean(holdout.grid(rank=16)) - mean(holdout.grid(rank=4))", tables, conditions=conditions)
    assert effect.mean == approx(0.5)
    assert figure("holdout.grid(rank=16, lr=1e-3)", tables, conditions=conditions).mean == 0.4


def test_a_figure_has_the_grade_of_its_weakest_source():
    tables = {"a": right(5, 10), "train.a.loss": normal(0, (5, 1))}
    assert figure("holdout.a", tables).grade == "measured"
    assert figure("holdout.a - train.a.loss", tables).grade == "declared"


@pytest.mark.parametrize("name", ["max", "mean", "lambda", "in", "holdout", "final", "a", "p"])
def test_a_metric_may_share_a_name_with_other_things(name):
    metrics = {name: "holdout.a - holdout.b", "twice": f"max(2 * {name}, 0)"}
    assert verdict({"a": [1] * 20, "b": [0] * 20}, f"{name}.low > 0 and twice.mean == 2", metrics) == "ACCEPT"


def test_conditions_may_be_named_low_and_high():
    conditions = BASE["conditions"] | {"low": {}, "high": {}}
    found = figure(
        "holdout.high.mean - holdout.low", {"high": right(7, 10), "low": right(2, 10)}, conditions=conditions
    )
    assert found.mean == 0.5
