import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import mannwhitneyu

from fcl_ext._common import rank_tests as tests


@pytest.mark.parametrize(("m", "n"), [(1, 30), (3, 200), (40, 5), (12, 12), (30, 60)])
@pytest.mark.parametrize("shift", [0.8, 2, 20])
def test_the_rank_sum_is_scipys(m, n, shift):
    values = np.random.default_rng(1).normal(size=m + n)
    values[:m] += shift + 1
    method = "exact" if min(m, n) <= 12 else "asymptotic"
    expected = mannwhitneyu(values[:m], values[m:], alternative="greater", method=method).pvalue
    assert tests._rank_sum(values.argsort().argsort()[:m], n) == pytest.approx(expected, 1e-9)


DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "outliers": lambda rng, n: rng.standard_cauchy(n),
    "mostly zero": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.1),
    "two values": lambda rng, n: 0.1 * rng.integers(2, size=n),
}


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("sizes", [(4, 120), (60, 25)])
def test_false_alarms_are_rare(kind, sizes):
    rng = np.random.default_rng(0)
    pairs = [[DRAWS[kind](rng, size) for size in sizes] for _ in range(500)]
    # Three standard errors above 5%.
    assert np.mean([tests.cluster_p_value(a, b, rng) < 0.05 for a, b in pairs]) < 0.08
    assert np.mean([tests.spread_p_value(a, b + 7.3, rng) < 0.05 for a, b in pairs]) < 0.08


def test_a_few_rows_far_out_count_as_spread():
    rng = np.random.default_rng(0)
    target, background = rng.normal(size=(2, 2000))
    target[:20] += 30
    assert tests.spread_p_value(target, background, rng) < 1e-4
    assert tests.spread_p_value(background, target, rng) > 0.05


def test_a_cluster_on_both_sides_of_the_rest():
    rng = np.random.default_rng(0)
    assert tests.cluster_p_value(np.tile([-9.0, 9], 10), rng.normal(size=50), rng) < 1e-6


def test_equal_values_prove_nothing():
    arguments = np.full(40, 0.1), np.full(40, 0.1), np.random.default_rng(0)
    assert tests.cluster_p_value(*arguments) == tests.spread_p_value(*arguments) == 1


def test_holms_correction():
    assert_allclose(tests.holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])
