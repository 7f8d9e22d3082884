import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stepeval_local._util.statistics import (
    clustered_interval,
    holm,
    kappa,
    mean_difference_interval,
    paired_test,
    prediction_powered,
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


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


@pytest.mark.parametrize("cases", [100, 1400])
@pytest.mark.parametrize(
    ("rate", "false_alarms", "misses"),
    [
        (0.5, 0.1, 0.1),
        (0.6, 0.3, 0.05),
        (0.02, 0.2, 0.02),
        (0.05, 0.1, 0.06),
        (0.95, 0.04, 0.3),
        (0.99, 0.1, 0),
        (0.99, 0.05, 0),
    ],
)
def test_the_corrected_interval_covers_with_50_labels(cases, rate, false_alarms, misses):
    random, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(600):
        truth = random.random(cases) < rate
        judged = random.random(cases) < np.where(truth, 1 - false_alarms, misses)
        goals = [(1, 1)] * judged.sum() + [(0, 1)] * (~judged).sum()
        _, (low, high) = prediction_powered(goals, (truth[:50] * 1 - judged[:50]).tolist())
        covered += low <= rate <= high
        widths.append(high - low)
    assert covered / 600 > 0.925
    assert np.mean(widths) < (0.26 if 0.1 < rate < 0.9 else 0.2)


def test_labels_for_every_case_give_the_labels_own_interval():
    rate, interval = prediction_powered([(1, 1)] * 30 + [(0, 1)] * 20, [-1] * 10 + [0] * 40)
    assert (rate, *interval) == pytest.approx((0.4, *wilson(0.4, 50)))
