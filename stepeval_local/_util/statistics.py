"""Confidence intervals and significance tests. docs/results.md gives the methods."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)


def wilson(rate: float, size: float) -> Interval:
    centre = rate + _Z**2 / (2 * size)
    spread = _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2))
    low, high = ((centre + sign * spread) / (1 + _Z**2 / size) for sign in (-1, 1))
    return 0.0 if rate == 0 else low, 1.0 if rate == 1 else high


def clustered_interval(goals: Sequence[tuple[int, int]]) -> Interval:
    """Return a 95% interval for the pass rate, from each goal's (passes, cases)."""
    passes, cases = map(sum, zip(*goals, strict=True))
    return wilson(passes / cases, effective_size(goals))


def effective_size(goals: Sequence[tuple[int, int]]) -> float:
    """Return how many independent cases the goals are worth, as a goal's cases fail together."""
    cases = sum(size for _, size in goals)
    rate = sum(passes for passes, _ in goals) / cases
    fewest = cases**2 / sum(size**2 for _, size in goals)  # If a goal's verdicts always agreed.
    if len(goals) in (1, cases) or rate in (0, 1):
        return fewest
    scatter = sum((passes - rate * size) ** 2 for passes, size in goals)
    variance = len(goals) / (len(goals) - 1) * scatter / cases**2
    effective = min(cases, rate * (1 - rate) / variance) if variance else cases
    effective *= (_t(cases - 1) / _t(len(goals) - 1)) ** 2  # Few goals give a rough variance.
    return max(effective, fewest)


def mean_difference_interval(differences: Sequence[float], added: float = 0.5) -> Interval:
    """Return a 95% interval for the mean of paired differences between rates.

    Two imaginary pairs are added, so that equal runs do not get an interval of zero width.
    `added` of them differ in each direction. With one candidate for each goal, 0.5 gives Agresti
    and Min's interval, and 1 gives Bonett and Price's.
    """
    size = len(differences) + 2
    mean = sum(differences) / size
    variance = (sum(d * d for d in differences) + 2 * added) / size - mean**2
    spread = _Z * math.sqrt(variance / size)
    observed = fmean(differences)
    return max(-1, min(mean - spread, observed)), min(1, max(mean + spread, observed))


def prediction_powered(
    goals: Sequence[tuple[int, int]], corrections: Sequence[float]
) -> tuple[float, Interval]:
    """Estimate the pass rate if every case were labelled, with a 95% interval.

    `corrections` are label minus verdict, on a random sample of the cases that `goals` counts.
    The two sources of error, which goals were judged and which cases were labelled, each get an
    interval that holds for small counts, and their margins add as squares.
    """
    passes, cases = map(sum, zip(*goals, strict=True))
    shift = fmean(corrections)
    rate = min(1.0, max(0.0, passes / cases + shift))
    unlabelled = math.sqrt(max(0.0, 1 - len(corrections) / cases))
    ends = zip(
        wilson(rate, effective_size(goals)),
        mean_difference_interval(corrections, added=1),
        strict=True,
    )
    below, above = (math.hypot(end - rate, unlabelled * (moved - shift)) for end, moved in ends)
    return rate, (max(0.0, rate - below), min(1.0, rate + above))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct the p-values for multiple comparisons, by Holm's method."""
    corrected, floor = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[at] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[at]))
    return corrected


def paired_test(differences: Sequence[float]) -> tuple[str, float]:
    """Test whether the mean difference is zero. Return the test's name and two-sided p-value."""
    from scipy import stats  # It takes half a second to import.

    changed = [d for d in differences if d]
    if not changed:
        return "exact sign test", 1.0
    if len({round(abs(d), 12) for d in changed}) == 1:
        gains = sum(d > 0 for d in changed)
        return "exact sign test", float(stats.binomtest(gains, len(changed)).pvalue)
    return "paired t-test", float(stats.ttest_1samp(differences, 0).pvalue)


def kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Return Cohen's kappa, or None if every answer on both sides is the same."""
    first, second = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    by_chance = sum(first[name] * second[name] for name in first) / len(pairs) ** 2
    agreement = fmean(a == b for a, b in pairs)
    return (agreement - by_chance) / (1 - by_chance) if by_chance < 1 else None


def _t(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
