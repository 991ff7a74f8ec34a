"""The field's metrics agree with scikit-learn and scipy, and keep their pairing."""

import numpy as np
import pytest
from analysis_kit import BASE, analyse, ends, figure, normal, observed, parsed, refusal, right, verdict
from pytest import approx
from scipy import stats
from sklearn import metrics as sklearn

from troth.records.plan import PREDICTED
from troth.records.results import TableKey

CLASSES = ["spam", "ham", "other mail"]


def classified(expression, truth, **predictions):
    """`truth` and each condition's predictions are class numbers, seeds x items. -1 is an answer of no class."""
    seeds = len(next(iter(predictions.values())))
    names = [CLASSES[number] if number < len(CLASSES) else str(number) for number in truth]
    seen = observed(
        {name: given == truth for name, given in predictions.items()}, seeds, {"holdout": {"expected": names}}
    )
    seen.tables.update({TableKey("final", name, PREDICTED): given * 1.0 for name, given in predictions.items()})
    return analyse(parsed(metrics={"x": expression}, seeds=list(range(seeds))).plan, seen, {}).metrics["x"]


def guesses(rng, truth, accuracy, seeds=3):
    shape = seeds, len(truth)
    return np.where(rng.random(shape) < accuracy, truth, rng.integers(-1, truth.max() + 1, shape))


TRUTH = np.r_[0, 1, 2, np.random.default_rng(0).choice(3, 200, p=[0.7, 0.2, 0.1])]


@pytest.mark.parametrize(
    ("expression", "oracle", "labels"),
    [
        ("macro_f1(holdout.a)", sklearn.f1_score, [0, 1, 2]),
        ("precision(holdout.a)", sklearn.precision_score, [0, 1, 2]),
        ("recall(holdout.a)", sklearn.recall_score, [0, 1, 2]),
        ("f1(holdout.a, ham)", sklearn.f1_score, [1]),
        ("precision(holdout.a, 'other mail')", sklearn.precision_score, [2]),
        ("recall(holdout.a, spam)", sklearn.recall_score, [0]),
    ],
)
@pytest.mark.parametrize("never_says_other", [False, True])
def test_metrics_by_class_are_scikit_learns_averaged_over_seeds(expression, oracle, labels, never_says_other):
    given = guesses(np.random.default_rng(1), TRUTH, 0.6)
    given[(given == 2) & never_says_other] = 0
    each = [oracle(TRUTH, row, labels=labels, average="macro", zero_division=0) for row in given]
    found = classified(expression, TRUTH, a=given)
    assert (found.mean, *found.per_seed) == approx((np.mean(each), *each))
    assert 0 <= found.low <= found.mean < found.high <= 1


def test_a_perfect_classifier_has_an_interval():
    found = classified("macro_f1(holdout.a)", TRUTH, a=np.array([TRUTH]))
    assert 0.9 < found.low < found.mean == found.high == 1


def test_a_class_that_is_never_predicted_widens_the_interval_by_its_own_share_at_most():
    truth = np.array([0, 1] * 200)
    found = classified("precision(holdout.a)", truth, a=np.zeros((1, 400), int))
    assert found.mean == 0.25 and 0.6 < found.high < 0.8


def test_a_gain_in_macro_f1_has_the_interval_of_a_paired_bootstrap():
    rng = np.random.default_rng(2)
    truth = np.r_[np.arange(10), rng.integers(10, size=990)]
    worse = guesses(rng, truth, 0.75, seeds=1)
    better = np.where(rng.random(worse.shape) < 0.3, guesses(rng, truth, 0.9, seeds=1), worse)
    found = classified("macro_f1(holdout.a) - macro_f1(holdout.b)", truth, a=better, b=worse)

    def macro_f1(expected, given):
        hits, said = np.bincount(expected, expected == given), np.bincount(given + 1)[1:]
        return np.mean(2 * hits / (np.bincount(expected) + said))

    samples = rng.integers(1000, size=(1500, 1000))
    gains = [macro_f1(truth[rows], better[0, rows]) - macro_f1(truth[rows], worse[0, rows]) for rows in samples]
    assert ends(found) == approx(np.quantile(gains, [0.025, 0.975]), abs=0.004)
    assert found.low > 0


def test_auroc_is_scikit_learns_with_delongs_interval():
    rng = np.random.default_rng(3)
    correct = rng.random((1, 600)) < 0.6
    confidence = np.round(correct + rng.normal(size=correct.shape), 1)
    tables = {"a": correct, "final.a.confidence": confidence}
    found = figure("auroc(holdout.a.confidence, holdout.a)", tables, seeds=[0])
    assert found.mean == approx(sklearn.roc_auc_score(correct[0], confidence[0]))
    beats = np.sign(confidence[correct][:, None] - confidence[~correct]) / 2 + 0.5
    error = np.sqrt(sum(np.var(beats.mean(axis=axis), ddof=1) / beats.shape[1 - axis] for axis in (0, 1)))
    assert ends(found) == approx((found.mean - 1.96 * error, found.mean + 1.96 * error), abs=0.2 * 1.96 * error)


@pytest.mark.parametrize("rule", ["{} > 0.5", "{}.low > 0.5", "p({} - holdout.a > 0) < 0.025"])
def test_auroc_is_unknown_if_every_answer_is_right(rule):
    tables = {"a": [1] * 9, "final.a.confidence": range(9)}
    auroc = "auroc(holdout.a.confidence, holdout.a)"
    assert verdict(tables, rule.format(auroc), metrics={"x": auroc}) == "INCONCLUSIVE"


def losses():
    rng = np.random.default_rng(4)
    shared = 4.5 + rng.normal(size=200)
    return shared + 0.25 + 0.8 * rng.normal(size=200), shared


@pytest.mark.parametrize(
    "form", ["perplexity(holdout.{}.real)", "exp(holdout.{}.real)", "perplexity(-holdout.{}.real)"]
)
def test_a_gap_in_perplexity_keeps_its_pairing(form):
    worse, better = losses()
    found = figure(f"{form.format('a')} - {form.format('b')}", {"final.a.real": worse, "final.b.real": better})

    def gap(first, second, axis=-1):
        return np.exp(first.mean(axis)) - np.exp(second.mean(axis))

    paired = stats.bootstrap((worse, better), gap, paired=True, rng=0, method="percentile").confidence_interval
    assert found.mean == approx(gap(worse, better))
    assert ends(found) == approx(tuple(paired), abs=0.06 * (paired.high - paired.low))


def test_perplexity_weighs_items_by_their_tokens():
    phases = [*BASE["phases"][:-1], {"name": "final", "probe": "holdout", "numbers": ["tokens", "length"]}]
    tables = {"final.a.real": [-2, -30], "final.a.tokens": [1, 7], "final.a.length": [4, 12]}
    assert figure("perplexity(holdout.a.real)", tables, phases=phases).mean == approx(np.exp(4))
    assert figure("perplexity(holdout.a.real, holdout.a.length)", tables, phases=phases).mean == approx(np.exp(2))
    assert figure("perplexity(holdout.a.real)", tables | {"final.a.real": [-2, 3]}, phases=phases).mean is None


def test_a_product_of_two_means_near_zero_does_not_trust_its_tangent():
    tables = {"final.a.real": normal(0), "final.b.real": normal(1)}
    tables = {name: table - table.mean() + 0.001 for name, table in tables.items()}
    assert figure("holdout.a.real * holdout.b.real", tables).high > 0.01


def test_unpaired_stays_unpaired_around_a_smooth_function():
    worse, better = losses()
    tables = {"final.a.real": worse, "final.b.real": better}
    paired = figure("exp(holdout.a.real) - exp(holdout.b.real)", tables)
    assert figure("unpaired(exp(holdout.a.real), exp(holdout.b.real))", tables).low < paired.low - 5


RANKS = [1, 2, 4, 8, 16]
SWEEP = {"conditions": BASE["conditions"] | {"grid": {"sweep": {"rank": RANKS}}}}


def along(expression, counts):
    return figure(expression, {f"grid_rank_{r}": right(n, 100) for r, n in zip(RANKS, counts, strict=True)}, **SWEEP)


@pytest.mark.parametrize("counts", [[10, 30, 50, 70, 90], [50, 52, 52, 49, 80], [90, 20, 60, 10, 10]])
def test_a_sweep_has_scipys_correlation_and_slope_and_scikit_learns_area(counts):
    shares = np.array(counts) / 100
    correlation = along("spearman(holdout.grid)", counts)
    assert correlation.mean == approx(stats.spearmanr(RANKS, shares).statistic)
    assert correlation.low < correlation.high
    assert along("slope(holdout.grid, rank)", counts).mean == approx(stats.linregress(RANKS, shares).slope)
    assert along("slope(holdout.grid, [0, 1, 2, 3, 4])", counts).mean == approx(
        stats.linregress(range(5), shares).slope
    )
    assert along("auc(holdout.grid)", counts).mean == approx(sklearn.auc(RANKS, shares))


def test_a_clear_rise_clears_zero_and_a_slight_or_flat_one_does_not():
    assert along("spearman(holdout.grid)", [10, 30, 50, 70, 90]).low > 0.8
    assert along("spearman(holdout.grid)", [50, 51, 51, 52, 53]).low < 0
    flat = along("spearman(holdout.grid)", [50] * 5)
    assert flat.low < flat.mean == 0 < flat.high


def test_opposite_errors_of_calibration_in_two_seeds_do_not_cancel():
    tables = {"a": [right(90, 100), right(50, 100)], "final.a.confidence": [[0.7] * 100] * 2}
    assert figure("ece(holdout.a.confidence, holdout.a)", tables, seeds=[0, 1]).mean == approx(0.2)


@pytest.mark.parametrize(
    ("expression", "word"),
    [
        ("macro_f1(gain)", "main score"),
        ("macro_f1(train.a.loss)", "main score"),
        ("f1(holdout.a)", "class"),
        ("perplexity(holdout.a)", "log-likelihoods"),
        ("auroc(train.a.loss, holdout.a)", "each item"),
        ("slope(holdout.a)", "sweep"),
        ("slope([holdout.a, holdout.b])", "positions"),
        ("slope(holdout.grid, depth)", "rank"),
        ("slope(holdout.grid, [1, 2])", "5 fixed numbers"),
        ("mean(holdout.a, 'text')", "is text"),
    ],
)
def test_a_metric_that_cannot_be_had_is_refused(expression, word):
    assert word in refusal(metrics={"x": expression}, **SWEEP)


def test_classes_are_not_counted_by_a_graded_score():
    assert "graded" in refusal(metrics={"x": "macro_f1(holdout.a)"}, score="f1")
