import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stepeval_local._util.statistics import (
    clustered_interval,
    kappa,
    mean_difference_interval,
    paired_test,
    wilson,
)


@given(st.integers(0, 300), st.integers(0, 300).filter(bool))
def test_one_candidate_a_goal_gives_scipys_wilson_interval(passes, failures):
    for good, bad in ((passes, failures), (failures, passes)):
        expected = stats.binomtest(good, good + bad).proportion_ci(method="wilson")
        assert clustered_interval([(1, 1)] * good + [(0, 1)] * bad) == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)).filter(sum), min_size=1))
def test_shared_goals_never_narrow_the_interval(counts):
    goals = [(passes, passes + failures) for passes, failures in counts]
    passes, cases = map(sum, zip(*goals, strict=True))
    (low, high), (plain_low, plain_high) = clustered_interval(goals), wilson(passes / cases, cases)
    assert 0 <= low <= plain_low + 1e-9
    assert plain_high - 1e-9 <= high <= 1


@pytest.mark.parametrize(
    ("goals", "rate", "likeness"), [(60, 0.5, 0.5), (20, 0.8, 0.3), (100, 0.3, 0.02)]
)
def test_the_interval_covers_the_true_rate_about_95_times_in_100(goals, rate, likeness):
    random, covered, spread = np.random.default_rng(0), 0, 1 / likeness - 1
    for _ in range(2000):
        sizes = random.integers(1, 9, goals)
        passes = random.binomial(sizes, random.beta(rate * spread, (1 - rate) * spread, goals))
        low, high = clustered_interval(list(zip(passes.tolist(), sizes.tolist(), strict=True)))
        covered += low <= rate <= high
    assert 0.935 < covered / 2000 < 0.975


@pytest.mark.parametrize("candidates", [1, 4])
def test_the_difference_interval_covers_and_the_test_keeps_its_level(candidates):
    random, covered, alarms = np.random.default_rng(0), 0, 0
    for _ in range(1000):
        ease = random.uniform(0.1, 0.8, 60)
        a, same, better = (
            random.binomial(candidates, ease + gain) / candidates for gain in (0, 0, 0.1)
        )
        low, high = mean_difference_interval((better - a).tolist())
        covered += low <= 0.1 <= high
        alarms += paired_test((same - a).tolist())[1] < 0.05
    assert 0.93 < covered / 1000 < 0.975
    assert 0.015 < alarms / 1000 < 0.07


def test_paired_tests_agree_with_scipy():
    assert paired_test([1] * 9 + [-1] * 2 + [0] * 20)[1] == pytest.approx(
        stats.binomtest(2, 11).pvalue
    )
    uneven = [0.5, 0.25, -0.25, 1, 0, 0.75]
    assert paired_test(uneven)[1] == pytest.approx(stats.ttest_1samp(uneven, 0).pvalue)
    assert paired_test([0, 0])[1] == 1


def test_kappa():
    pairs = [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    assert kappa(pairs) == pytest.approx(0.4)
    assert kappa([("y", "y")] * 3) is None
