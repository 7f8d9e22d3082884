"""How often two sets of verdicts agree: a judge's against labels, or two judges'."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from stepeval_local._util.statistics import Interval, kappa, wilson

VERDICTS = ("no_failure", "has_failure")


@dataclass(frozen=True)
class Agreement:
    cases: int
    agreement: float
    agreement_ci95: Interval
    kappa: float | None
    confusion: dict[str, dict[str, int]]  # The first side's verdict, then the second's.

    @classmethod
    def of(cls, pairs: Sequence[tuple[str, str]]) -> Self:
        counts = Counter(pairs)
        table = {
            first: {second: counts[first, second] for second in VERDICTS} for first in VERDICTS
        }
        same = sum(counts[verdict, verdict] for verdict in VERDICTS) / len(pairs)
        return cls(len(pairs), same, wilson(same, len(pairs)), kappa(pairs), table)
