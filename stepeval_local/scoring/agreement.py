"""How often two sets of verdicts agree: a judge's against labels, or two judges'."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from stepeval_local._util.statistics import Interval, kappa, wilson
from stepeval_local._util.units import counted
from stepeval_local.records.summary import span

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

    def __str__(self) -> str:
        score = "undefined" if self.kappa is None else f"{self.kappa:.2f}"
        return (
            f"{self.agreement:.1%} agreement on {counted(self.cases, 'case')} "
            f"(95% CI {span(self.agreement_ci95)}), Cohen's kappa {score}"
        )

    def table(self, first: str, second: str) -> list[list[str]]:
        header = ["", *(f"{second} {verdict}" for verdict in VERDICTS)]
        rows = self.confusion.items()
        return [header, *([f"{first} {name}", *map(str, row.values())] for name, row in rows)]
