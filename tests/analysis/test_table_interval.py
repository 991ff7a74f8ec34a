import math
import sys
from pathlib import Path

import numpy as np
import pytest
from analysis_kit import ends, normal, right, symmetric
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pytest import approx
from scipy import stats

from troth.auditors.statistics.table_interval import interval
from troth.errors import UsageError


def t_interval(values, level=0.95):
    return approx(tuple(stats.ttest_1samp(values, 0).confidence_interval(level)))


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
def test_one_axis_is_the_t_interval(level):
    table = normal(0, (5, 1)) + symmetric(0)
    assert ends(interval(table, over="seeds", level=level)) == t_interval(table.mean(axis=1), level)
    assert ends(interval(table, over=["items"], level=level)) == t_interval(table.mean(axis=0), level)


@pytest.mark.parametrize(("over", "seeds"), [("seeds", 1), ("items", 1), ("items", 5), (["seeds", "items"], 5)])
def test_identical_seeds_rest_on_the_items(over, seeds):
    row = symmetric(1, 30)
    found = interval([row] * seeds, over=over)
    assert ends(found) == t_interval(row)
    assert found.method == "95% interval over items"


def test_over_seeds_alone_identical_seeds_count_each_score_as_a_draw():
    assert ends(interval([symmetric(1, 30)] * 5, over="seeds")) == t_interval(np.tile(symmetric(1, 30), 5))


def test_a_long_tail_widens_its_own_side_alone():
    scores = np.random.default_rng(0).exponential(size=50)
    student = stats.ttest_1samp(scores, 0).confidence_interval()
    assert interval(scores).low == approx(student.low)
    assert interval(scores).high > student.high + 0.05
    assert ends(interval(-scores)) == approx([-end for end in ends(interval(scores))][::-1])


@pytest.mark.parametrize("shape", [(38, 2), (5, 2), (0.5, 0.5), (0.3, 6)])
@pytest.mark.parametrize("items", [8, 60])
def test_graded_scores_get_gaffkes_bounds(shape, items):
    rng = np.random.default_rng(0)
    scores, weights = rng.beta(*shape, items), rng.dirichlet(np.ones(items + 1), 40_000)
    drawn = [np.quantile(weights @ np.append(scores, end), share) for end, share in ((0, 0.025), (1, 0.975))]
    assert ends(interval(scores, bounds=(0, 1))) == approx(drawn, abs=0.02 * (drawn[1] - drawn[0]))


def test_a_flat_list_and_a_single_column_are_t_intervals():
    values = normal(2, 7)
    assert ends(interval(values)) == t_interval(values)
    assert ends(interval(values[:, None])) == t_interval(values)


def test_equal_clusters_count_as_their_means():
    row = np.repeat(symmetric(3, 8), 5) + np.tile([-2, -1, 0, 0, 3], 8)
    assert ends(interval(row, clusters=np.repeat(list("abcdefgh"), 5))) == t_interval(row.reshape(8, 5).mean(axis=1))


@pytest.mark.parametrize("count", [0, 1, 7, 25, 48, 49, 50])
def test_a_proportion_is_at_least_as_wide_as_clopper_pearson(count):
    exact = stats.binomtest(count, 50).proportion_ci()
    found = interval([right(count, 50)] * 3, bounds=(0, 1))
    assert found.low <= exact.low + 1e-12 and found.high >= exact.high - 1e-12
    assert found.low == approx(exact.low) if count >= 25 else found.high == approx(exact.high)


@pytest.mark.parametrize("wins", range(1, 9))
def test_a_few_wins_and_no_losses_agree_with_mcnemars_test(wins):
    assert (interval(right(wins, 500)).low > 0) == (stats.chi2.sf(wins, 1) < 0.05)


@pytest.mark.parametrize("noise", [0, 1e-16, 1e-9])
@pytest.mark.parametrize("over", [["seeds"], ["seeds", "items"]])
def test_a_constant_table_gets_an_exact_bound(noise, over):
    unseen = 1 - 0.025 ** (1 / 100)
    found = interval(80 + noise * normal(4, (5, 100)), bounds=(0, 100), over=over)
    assert ends(found) == approx((80 - 80 * unseen, 80 + 20 * unseen))
    assert ends(interval(noise * 1e-4 * normal(4, (5, 100)), over=over)) == approx((-unseen, unseen))


def test_one_flaky_score_does_not_make_a_constant_table_look_surer():
    table = np.ones((10, 50))
    steady = interval(table, bounds=(0, 1))
    table[0, 0] = 0
    assert interval(table, bounds=(0, 1)).low <= steady.low + 0.001


def test_a_constant_with_no_known_range_is_unbounded():
    assert ends(interval([[42.0] * 9] * 3)) == (-math.inf, math.inf)


def test_identical_numbers_for_each_seed_confirm_nothing():
    assert interval([[0.8]] * 10).low < 0


def test_one_cluster_confirms_nothing():
    assert interval(0.5 + normal(5) / 100, clusters=["same"] * 40, bounds=(-1, 1)).low < 0


def test_a_large_offset_leaves_the_width_alone():
    plain, shifted = interval(normal(6)), interval(normal(6) + 1e9)
    assert shifted.high - shifted.low == approx(plain.high - plain.low, rel=1e-5)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.sampled_from([0, 1]) | st.floats(0, 1)),
    st.sampled_from([["seeds"], ["items"], ["seeds", "items"]]),
    st.integers(1, 6),
)
def test_any_table_gets_some_width_inside_its_range(table, over, clusters):
    options = {"over": over, "bounds": (0, 1), "clusters": [item % clusters for item in range(table.shape[1])]}
    found, wider = interval(table, **options), interval(table, level=0.99, **options)
    assert 0 <= wider.low <= found.low <= found.mean <= found.high <= wider.high <= 1
    assert found.high - found.low > 1e-7
    assert ends(interval(table[::-1], **options)) == approx(ends(found))


@pytest.mark.parametrize("seed", range(10))
def test_the_default_holds_the_interval_over_items(seed):
    table = normal(seed, (4, 12))
    assert interval(table).low <= interval(table, over="items").low


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([], {}, "empty"),
        ([[1, 2], [3]], {}, "equal length"),
        ([["1", "2"]], {}, "real numbers"),
        ([[1, None]], {}, r"table\[0\]\[1\] is nan"),
        ([[0, math.inf]], {}, "finite"),
        (np.zeros((2, 2, 2)), {}, "seeds x items"),
        ([[0, 1]], {"level": 95}, "such as 0.95"),
        ([[0, 1]], {"over": "rows"}, '"seeds", "items"'),
        ([[0, 1]], {"clusters": ["a"]}, "1 labels for 2 items"),
        ([[0, 2]], {"bounds": (0, 1)}, "outside bounds"),
        ([[0, 1]], {"bounds": (1, 0)}, "least, greatest"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(UsageError, match=message):
        interval(table, **options)


@pytest.fixture
def benchmark_of_intervals(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return __import__("intervals").accept_rates, sys.modules["interval_designs"]


def test_the_default_holds_on_skewed_scores_where_the_old_one_fails(benchmark_of_intervals):
    accept_rates, designs = benchmark_of_intervals
    default, old, _ = accept_rates(designs.judge(1, 50, 0.03), False, 150, 0)
    assert default <= 0.035 < 0.15 <= old
    default, old, _ = accept_rates(designs.long_tail(1, 100, "lognormal, sigma 1"), False, 1500, 0)
    assert default <= 0.05 < 0.065 <= old


def test_one_diverged_run_in_twenty_widens_the_lower_side():
    table = np.r_[-0.4, [0.1] * 19][:, None] + symmetric(0, 100) / 100
    student = stats.ttest_1samp(table.mean(axis=1), 0).confidence_interval()
    assert interval(table).low < student.low - 0.03 and interval(table).high == approx(student.high, abs=0.002)


def test_the_default_finds_more_of_few_paired_changes(benchmark_of_intervals):
    accept_rates, designs = benchmark_of_intervals
    default, old, _ = accept_rates(designs.Shaped(1, 100, "", designs.few_changes, bounds=(-1, 1)), True, 400, 0)
    assert default > old + 0.08
